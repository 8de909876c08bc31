import json
import time

import msgspec
import pytest
from rich.console import Console

from benchmarks.live_streams import EPOCH, Script, detect
from headwater_pipeline.cli.top import render
from headwater_pipeline.queries.agents import agent_series, agents_since, get_agent, list_agents
from headwater_pipeline.queries.errors import BadQuery, NotFound
from tests.support.processes import free_port, headwater, serving, wait_for

HOSTILE = "[red]x\x1b[2J"


@pytest.fixture
def filled(store):
    events = Script("fine").say("start").write(40).events + Script("hung", run_id="h").say("start").write(10).events
    events += Script(HOSTILE).say("llm_call", project="lab").events
    outputs = detect(events, live=True, after=0)
    store.insert_outputs(outputs)
    store.insert_outputs(outputs)
    return store


def drawn(agents, width, height=None):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(render(agents, width, height))
    return capture.get()


def test_open_findings_subtract_from_health_and_come_first(filled):
    hung, fine, other = list_agents(filled, now=EPOCH + 41)
    assert [(each["code"], each["severity"]) for each in hung["findings"]] == [("stall", "alert")]
    assert hung["health"] == max(0, hung["health_before_findings"] - 40)
    assert fine["health"] == fine["health_before_findings"] > 95
    assert (other["agent"], other["state"], other["token_rate"]) == (HOSTILE, None, None)


def test_an_old_status_is_marked_and_not_extrapolated(filled):
    fresh, old = (get_agent(filled, "default", "fine", now=EPOCH + seconds) for seconds in (41, 640))
    assert (fresh["stale"], old["stale"], old["age_s"]) == (False, True, 600)
    assert old["time_in_state_s"] == fresh["time_in_state_s"]


def test_a_cursor_gives_only_what_is_new(filled):
    cursor = agents_since(filled)["cursor"]
    assert agents_since(filled, cursor) == {"agents": [], "cursor": cursor}
    filled.insert_outputs(detect(Script("fine", now=EPOCH + 50).say("finish").events, after=0))
    assert [(each["agent"], each["state"]) for each in agents_since(filled, cursor)["agents"]] == [("fine", "complete")]


def test_the_series_has_each_status_once(filled):
    times = [each["at"] for each in agent_series(filled, "default", "fine", 20, now=EPOCH + 40)]
    assert times == sorted(set(times))
    assert 15 <= len(times) <= 22
    with pytest.raises(BadQuery):
        agent_series(filled, "default", "fine", 0)
    with pytest.raises(NotFound):
        get_agent(filled, "lab", "fine")


@pytest.mark.parametrize("width", [60, 80, 200])
def test_the_view_fits_the_terminal_and_keeps_names_as_text(filled, width):
    agents = list_agents(filled, now=EPOCH + 41)
    assert "[red]x\\x1b[2J" in drawn(agents, width)
    lines = drawn(agents * 30, width, height=24).splitlines()
    assert len(lines) <= 24
    assert any("hung" in line and "active" in line and "stall" in line for line in lines)


def test_top_shows_a_stall_on_a_real_server(tmp_path):
    rules = tmp_path / "rules.json"
    rules.write_text(json.dumps({"live": {"stall_active": "1s"}}))
    events = [msgspec.to_builtins(each) for each in Script(now=time.time() - 10).say("start").write(10).events]
    with serving(tmp_path / "home", "--rules", rules) as client:
        assert client.post("/v1/events", json=[each | {"arrived": None} for each in events]).status_code == 202

        def alerted():
            agents = client.get("/api/agents").json()["agents"]
            return any(each["severity"] == "alert" and agent["state"] for agent in agents for each in agent["findings"])

        wait_for(alerted)
        listed = headwater("top", "--json", "--url", client.url)
        assert (listed.returncode, json.loads(listed.stdout)["agents"][0]["state"]) == (1, "active")
        assert "has produced nothing" in headwater("top", "--url", client.url).stdout
        mistyped = headwater("top", "--once", "--project", "nope", "--url", client.url)
        assert (mistyped.returncode, "no project is named" in mistyped.stderr) == (2, True)
        assert client.get("/api/agents/series", params={"agent": "writer"}).json()["series"]
        assert client.get("/api/agents", params={"cursor": "x"}).status_code == 400


def test_top_says_when_there_is_no_server():
    done = headwater("top", "--url", f"127.0.0.1:{free_port()}")
    assert (done.returncode, "headwater serve" in done.stderr) == (2, True)
