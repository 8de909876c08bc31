"""What someone on call does, against a real server that has both tokens."""

import json
import re
import time

import pytest
from msgspec.json import Encoder
from playwright.sync_api import expect

from headwater_pipeline.cli.main import main
from headwater_schemas.event import Event
from tests.mcp_server.conftest import connect  # noqa: F401
from tests.support.cluster import Cluster, produce
from tests.support.monitoring import Receiver
from tests.support.pages import chat
from tests.support.processes import free_port, serving, wait_for

pytestmark = pytest.mark.servers

TOKENS = {"HEADWATER_READ_TOKEN": "reader", "HEADWATER_WRITE_TOKEN": "writer"}
PROJECTS = ("phone", "terminal", "assistant")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each project has an open incident: a mailer whose key is refused."""
    home, port = tmp_path_factory.mktemp("home"), free_port()
    checks = [{"project": name, "agent": "mailer", "capability": "mail"} for name in PROJECTS]
    (home / "rules.json").write_text(json.dumps({"defaults": {"lateness": "1s"}, "checks": checks}))
    flags = ("--rules", home / "rules.json", "--public-url", f"http://127.0.0.1:{port}")
    with Receiver() as pager, serving(home, "--webhook", pager.url, *flags, env=TOKENS, port=port) as server:
        server.pager, server.headers["authorization"] = pager, "Bearer reader"
        refused = {
            "agent": "mailer",
            "capability": "mail",
            "type": "failed",
            "error_class": "auth",
            "detail": "HTTP 401",
        }
        events = [Event(ts=time.time(), project=name, **refused) for name in PROJECTS]
        events += chat("chat-7", "u-7", [("Hello", "I cannot help with that.", "refusal")], time.time() - 60)
        server.post("/v1/events", content=Encoder().encode_lines(events), headers={"authorization": "Bearer writer"})
        yield server


def incident_of(server, project):
    return wait_for(lambda: server.get(f"/api/incidents?state=all&project={project}").json()["incidents"])[0]


def test_on_a_phone_an_alerts_link_shows_its_cause_and_is_acknowledged_in_one_tap(browser, server):
    pattern = rf"http://[\w.:]+/incidents/{incident_of(server, 'phone')['id']}"
    link = wait_for(lambda: re.search(pattern, json.dumps(server.pager.bodies())))[0]
    login = {"username": "", "password": "reader"}
    phone = browser.new_context(
        viewport={"width": 390, "height": 664}, has_touch=True, is_mobile=True, http_credentials=login
    )
    # Once for each device, as the guide to the first day says.
    earlier = phone.new_page()
    earlier.goto(server.url)
    earlier.get_by_role("button", name="Enter the write token").tap()
    earlier.get_by_role("textbox", name="Write token").fill("writer")
    earlier.get_by_role("button", name="Continue").tap()
    expect(earlier.get_by_role("button", name="Forget the write token")).to_be_visible()
    earlier.close()

    page = phone.new_page()
    page.goto(link)
    button = page.get_by_role("button", name="Acknowledge", exact=True)
    for part in (page.get_by_role("heading", level=1), page.locator("#cause"), page.locator(".lead"), button):
        expect(part).to_be_in_viewport(ratio=1)
    expect(page.locator("#cause")).to_contain_text("agent mailer")
    button.tap()
    expect(page.locator("#verdict .badge.info")).to_have_text("✓ Acknowledged")

    page.get_by_label("Your name").fill("ana")
    page.get_by_label("Note").fill("a test key")
    page.get_by_role("button", name="False alarm").tap()
    expect(page.locator("#history")).to_contain_text("Marked as a false alarm by ana: a test key")
    page.get_by_role("button", name="Undo the false alarm").tap()
    expect(page.locator("#history")).to_contain_text("False alarm undone by ana")
    phone.close()


@pytest.fixture
def command(server, capsys, monkeypatch):
    for name, value in (TOKENS | {"HEADWATER_URL": server.url}).items():
        monkeypatch.setenv(name, value)

    def run(line):
        code = main(line.split())
        return code, "".join(capsys.readouterr())

    return run


def test_the_command_lists_shows_and_answers_an_incident(server, command):
    found = incident_of(server, "terminal")
    code, listed = command("incidents --project terminal")
    assert (code, found["title"] in listed, f"{server.url}/incidents/{found['id']}" in listed) == (1, True, True)
    assert "[snoozed until" in command(f"incidents snooze {found['id']} --for 2h --by bo")[1]
    assert "[resolved" in command(f"incidents resolve {found['id']} --by bo --note rotated")[1]
    code, shown = command(f"incidents show {found['id']}")
    assert (code, "Snoozed by bo" in shown, "Resolved by bo: rotated" in shown) == (0, True, True)
    assert command("incidents --project terminal") == (0, "No open incidents.\n")
    assert "1 notification for 1 incident, 0 false" in command("incidents stats --project terminal")[1]
    for mistake in ("ack", f"ack {found['id']}", "show nope", "--project termnal", "maintenance --service api"):
        assert command(f"incidents {mistake}")[0] == 2, mistake


def test_the_command_begins_and_ends_maintenance(server, command):
    incident_of(server, "terminal")
    window = command("incidents maintenance --project terminal --for 1h --service api")[1].split()[0]
    assert f"{window}  Nobody is told about api" in command("incidents maintenance")[1]
    assert command(f"incidents end-maintenance {window}")[0] == 0
    assert command("incidents maintenance")[1] == "No maintenance window is in force.\n"


def test_an_assistant_triages_and_follows_a_complaint_until_the_user_is_erased(server, command, connect):  # noqa: F811
    found = incident_of(server, "assistant")
    wait_for(lambda: "refusal" in server.get("/api/users/u-7").text)
    with connect(env=TOKENS | {"HEADWATER_URL": server.url}) as assistant:
        assert [each["id"] for each in assistant.ask("get_todays_finding", project="assistant")["incidents"]] == [
            found["id"]
        ]
        done = assistant.ask("triage_incident", incident_id=found["id"], action="ack", by="cy")
        assert (done["applied"], done["incident"]["state"]) == (True, "acknowledged")
        assert assistant.ask("get_incident", project="assistant")["incident"]["history"][-1]["by"] == "cy"

        assert [each["kind"] for each in assistant.ask("search", text="u-7")["matches"]] == ["user_id"]
        (conversation,) = assistant.ask("get_user", user_id="u-7")["conversations"]
        (run,) = assistant.ask("get_conversation", session_id=conversation["session_id"], max_characters=8)["runs"]
        assert run["transcript"]["parts"][-1]["text"] == "I cannot… [cut: 24 characters in all]"
        assert len(assistant.ask("list_runs", user_id="u-7", flag="refusal")["runs"]) == 1
        assert assistant.ask("get_costs", by="user_id")["rows"][0]["name"] == "u-7"
        assert re.search(r"u-7 +\$0\.5000", command("costs --by user")[1])

        assert "with 1 run," in command("delete --user u-7 --yes")[1]
        assert "no run is of the user" in assistant.error("get_user", user_id="u-7")


def test_on_kafka_a_late_score_is_stored_once_and_changes_nothing_else(kafka, tmp_path):
    run, began = {"agent": "clerk", "run_id": "r"}, time.time() - 3600
    score = {"ts": time.time(), "type": "score", "run_id": "r", "name": "thumbs", "score": 0, "event_id": "one"}
    with Cluster(kafka, tmp_path, {"defaults": {"lateness": "1s"}}, partitions=2) as cluster:
        cluster.worker()
        api = cluster.serve()
        produce(
            cluster,
            [run | {"ts": began, "type": "run_start"}, run | {"ts": began + 2, "type": "run_end", "status": "error"}],
        )
        wait_for(lambda: api.get("/api/runs?outcome=error").json().get("runs"))
        produce(cluster, [score] * 4 + [score | {"event_id": "two", "name": "solved"}])
        wait_for(lambda: "solved" in api.get("/api/runs/r").text and "thumbs" in api.get("/api/runs/r").text)
        found = api.get("/api/runs/r").json()
    assert sorted(each["name"] for each in found["scores"]) == ["solved", "thumbs"]
    assert (found["summary"]["outcome"], found["summary"]["wall_ms"]) == ("error", 2000)
