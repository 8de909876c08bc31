"""Real Chromium on a real server. Every test fails on a console error or a request to another site."""

import json
import re
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from msgspec.json import Encoder
from playwright.sync_api import expect

from headwater_pipeline.demo import PROJECT, history
from headwater_schemas.event import Event
from tests.support.monitoring import Receiver
from tests.support.pages import MARKUP, TABS, chat, with_markup
from tests.support.processes import free_port, serving, wait_for

pytestmark = pytest.mark.servers

# Tabs and table cells that are past the edge of the screen or of their own frame.
OFF_SCREEN = """[...document.querySelectorAll('.tabs a, tbody tr > *')].filter((each) => each.checkVisibility()
    && each.getBoundingClientRect().right > each.closest('.scroll, .tabs').getBoundingClientRect().right + 1
).map((each) => each.textContent)"""
TOKEN = "write-token"
NEVER_SEEN = {"project": "shop", "agent": "zombie", "capability": "report", "heartbeat": {"every": "5s"}}
ODD_PROJECT, ODD_AGENT = PROJECT + MARKUP, "researcher" + MARKUP


@pytest.fixture(scope="module")
def other_site(tmp_path_factory):
    """A user's own site, for embedding."""
    directory = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield directory, f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory, other_site):
    env = {"HEADWATER_WRITE_TOKEN": TOKEN, "HEADWATER_ALLOWED_ORIGINS": other_site[1]}
    home, port = tmp_path_factory.mktemp("home"), free_port()
    (home / "rules.yaml").write_text(json.dumps({"defaults": {"lateness": "1s"}, "checks": [NEVER_SEEN]}))
    env |= {"HEADWATER_PUBLIC_URL": f"http://127.0.0.1:{port}", "HEADWATER_RULES": str(home / "rules.yaml")}
    with Receiver() as pager, serving(home, "--webhook", pager.url, env=env, port=port) as server:
        server.pager = pager
        past = history(time.time(), hours=2)
        send(server, past + with_markup(past), json.dumps({"agent": MARKUP}).encode())
        wait_for(lambda: drift(server, PROJECT) and drift(server, ODD_PROJECT), what="both drift findings")
        yield server


@pytest.fixture
def page(browser, server, other_site):
    page = browser.new_page(base_url=server.url, viewport={"width": 1400, "height": 900})
    page.set_default_timeout(60_000)
    page.errors, requests = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert page.errors == []
    assert [url for url in requests if not url.startswith((f"{server.url}/", f"{other_site[1]}/"))] == []


def send(server, events, more=b""):
    body = Encoder().encode_lines(events) + more
    server.post("/v1/events", content=body, headers={"authorization": f"Bearer {TOKEN}"}).raise_for_status()


def drift(server, project):
    asked = {"project": project, "code": "agent_drift", "min_severity": "alert", "state": "all"}
    return next(iter(server.get("/api/findings", params=asked).json().get("findings", [])), None)


def link_to(server, incident):
    """As a notification gave it."""
    return next(
        iter(re.findall(rf"http://[\w.:]+/incidents/{incident['id']}", json.dumps(server.pager.bodies()))), None
    )


def start_loop(server, agent):
    call = {"type": "tool_call", "tool": "fetch", "args_hash": "same", "status": "error", "run_id": f"run of {agent}"}
    send(server, [Event(ts=time.time(), project=PROJECT, agent=agent, **call) for _ in range(3)])


def test_from_an_alert_to_the_root_cause_and_a_run(page, server):
    def paged():
        incidents = server.get("/api/incidents").json()["incidents"]
        return next(
            (link_to(server, each) for each in incidents if drift(server, PROJECT)["id"] in each["findings"]), None
        )

    page.goto(wait_for(paged))
    expect(page.locator("#cause")).to_contain_text("agent researcher")
    page.get_by_role("link", name="researcher has drifted").click()
    expect(page.locator("#verdict")).to_contain_text("Part of the incident")
    expect(page.get_by_role("heading", level=1)).to_have_text("researcher has drifted")
    expect(page.locator(".graph .across a.alert text")).to_have_text(["researcher", "root cause"])
    expect(page.locator("figure").first).to_contain_text("researcher: output tokens a turn")
    page.get_by_role("link", name="Open an example run").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Run briefing-")
    expect(page.get_by_role("region", name="Agents")).to_contain_text("concise-notes")


def test_every_page_keeps_markup_as_text_has_contrast_and_fits_a_phone(page, server):
    found, contrast = drift(server, ODD_PROJECT), (Path(__file__).parent / "contrast.js").read_text()
    incident = wait_for(lambda: server.get("/api/incidents", params={"project": ODD_PROJECT}).json()["incidents"])[0]
    query = urlencode({"project": ODD_PROJECT, "name": ODD_AGENT, "id": found["data"]["example_runs"][0]})
    run = server.get("/api/runs", params={"project": ODD_PROJECT}).json()["runs"][0]
    searches = [f"/search?{urlencode({'q': run[label]})}" for label in ("user_id", "session_id")]
    page.set_viewport_size({"width": 375, "height": 700})
    for path in (
        "/",
        f"/findings/{found['id']}",
        f"/incidents/{incident['id']}",
        *searches,
        *(f"{each}?{query}" for each in (*TABS, "/agent", "/run")),
    ):
        page.goto(path)
        if page.locator("headwater-live").count():
            expect(page.get_by_role("link", name=ODD_AGENT, exact=True)).to_be_visible()
        assert MARKUP in page.locator("body").text_content(), path
        assert page.locator("img[src=x]").count() == 0, path
        assert page.evaluate("[window.pwned, document.documentElement.scrollWidth]") == [None, 375], path
        assert page.evaluate(OFF_SCREEN) == [], path
        for theme in ("light", "dark"):
            page.emulate_media(color_scheme=theme)
            result = page.evaluate(contrast)
            assert (result["poor"], result["checked"] > 10) == ([], True), (path, theme)


def test_the_chosen_theme_is_kept(page):
    page.goto("/rejected")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.get_by_role("button", name="theme").click()
    page.reload()
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_the_overview_announces_a_new_finding_also_while_text_is_selected(page, server):
    page.goto(f"/?project={PROJECT}")
    page.get_by_role("heading", name="Open findings").select_text()
    start_loop(server, "spinner")
    expect(page.locator("#spoken")).to_contain_text("spinner is in a retry loop")
    page.locator("a[href^='/findings/']", has_text="spinner is in a retry loop").click()
    page.get_by_role("link", name="Open the run").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Run run of spinner")


def test_the_element_works_on_another_site_and_resumes(page, server, other_site):
    directory, origin = other_site
    (directory / "index.html").write_text(
        f'<link rel="icon" href="data:,"><script src="{server.url}/static/headwater-live.js"></script>'
        f'<headwater-live project="{PROJECT}" agent="talker"></headwater-live>'
    )
    page.goto(origin)
    send(server, [Event(ts=time.time(), project=PROJECT, agent="talker", type="sample", tokens_rate=42)])
    expect(page.locator(".rate")).to_have_text("42")
    with page.expect_request(lambda request: int(request.headers.get("last-event-id", 0)) > 0):
        # This cuts the stream, as a proxy would.
        page.evaluate("window.stop()")
    start_loop(server, "talker")
    expect(page.get_by_role("log")).to_contain_text("alert: talker called fetch")


def test_a_saved_ratio_alerts_and_a_drift_is_accepted_with_the_write_token(page, server):
    asked = {"project": PROJECT, "series": "translation/route/wall_ms", "per": "translation/route/success"}
    page.goto(f"/explore?{urlencode(asked)}")
    for label, value in (("Name", "Slow"), ("Limit", "500"), ("Over the last runs", "1")):
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("textbox", name="Write token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Saved metrics")).to_contain_text("alert above 500 over 1 run")
    assert "401" in page.errors.pop()

    run = {"project": PROJECT, "agent": "translator", "run_id": "slow one", "task_type": "translation"}
    now = time.time()
    send(server, [Event(ts=now - 9, type="run_start", **run), Event(ts=now, type="run_end", status="ok", **run)])
    (crossed,) = wait_for(lambda: server.get("/api/findings?code=threshold_crossed").json()["findings"])
    page.goto(f"/findings/{crossed['id']}")
    expect(page.locator(".chart .marker.warn")).to_have_text("limit")
    expect(page.get_by_role("link", name="slow one")).to_be_visible()

    page.goto(f"/findings/{drift(server, ODD_PROJECT)['id']}")
    page.get_by_label("Reason").fill("shorter & cheaper")
    page.get_by_role("button", name="Accept the new level").click()
    expect(page.locator("#verdict")).to_contain_text("accepted: shorter & cheaper")


def test_a_users_id_leads_to_the_bad_answer_in_three_clicks(page, server):
    turns = [("Where is my parcel?", "In Leeds."), ("Can I get a refund?", "I cannot help with that.", "refusal")]
    began = time.time() - 600
    send(server, chat("good", "u-17", turns[:1], began) + chat("bad", "u-17", turns, began - 300))
    wait_for(lambda: "refusal" in server.get("/api/users/u-17").text)
    page.goto("/")
    page.get_by_role("searchbox").click()
    page.keyboard.type("u-17\n")
    page.get_by_role("row").filter(has_text="refusal").get_by_role("link").click()
    expect(page.get_by_text("I cannot help with that.")).to_be_in_viewport()


def test_the_metric_that_is_chosen_is_the_one_that_is_saved_in_its_own_unit(page):
    page.add_init_script(f"localStorage.writeToken = '{TOKEN}'")
    page.goto(f"/explore?project={PROJECT}&task_type=briefing")
    page.get_by_label("Name").fill("Success")
    page.locator("select[name=series]").select_option("briefing/route/success")
    page.get_by_label("When it is").select_option("below")
    page.get_by_label("Limit").fill("1")
    expect(page.locator("#unit")).to_have_text("Limit, in %")
    expect(page.locator("#now")).to_contain_text(re.compile(r"success.* is now \d+%"))
    page.get_by_role("button", name="Save").click()
    row = page.get_by_role("row").filter(has_text="briefing/route/success").filter(has_text="below 1% over 20 runs")
    expect(row).to_be_visible()


def test_a_write_that_gets_no_answer_is_explained(page):
    page.goto(f"/incidents?project={PROJECT}")
    for answer, words in (({"status": 502, "body": "<html>"}, "the server answered 502"), (None, "did not answer")):
        page.route(
            "**/api/maintenance*", lambda route, _, answer=answer: route.fulfill(**answer) if answer else route.abort()
        )
        page.get_by_role("button", name="Begin maintenance").click()
        expect(page.locator("form.controls output")).to_contain_text(words)
    page.errors.clear()


def test_live_puts_trouble_first_and_keeps_its_shading(page, server):
    send(server, [Event(ts=time.time(), project="shop", agent="able", type="sample", tokens_rate=1)])
    wait_for(lambda: server.get("/api/findings?project=shop&code=silent").json()["findings"])
    page.goto("/live?project=shop")
    page.locator("headwater-live").evaluate("(chart) => chart.setAttribute('seconds', 10)")
    first = page.locator("article").first
    expect(page.get_by_role("link", name="able", exact=True)).to_be_visible()
    expect(first).to_contain_text("zombienever seen")
    expect(first.locator("rect.alert")).to_have_attribute("x", "0%")
    expect(first.locator("rect.alert")).to_have_attribute("width", "100%")


def test_on_a_phone_a_drifts_next_checks_come_before_its_charts(page, server):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"/findings/{drift(server, PROJECT)['id']}")
    checks, chart = (page.locator(each).first.bounding_box()["y"] for each in (".checks", "figure"))
    assert checks < chart
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"Opened .* \d\d:\d\d:\d\d UTC"))
