import time
from urllib.parse import parse_qs, urlsplit

import pytest

from headwater_pipeline.demo import PROJECT, history
from headwater_pipeline.queries.explorer import current_value
from headwater_processors.runs.judge import SEVERITIES
from headwater_schemas.catalogue import CODES
from headwater_schemas.drift import DRIFT_CODES
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.run import RunSummary
from headwater_schemas.times import iso
from tests.support.pages import MARKUP, TABS, Inbox, browse, links_of, outputs_of, with_markup


@pytest.fixture(scope="module")
def past():
    return outputs_of(history(time.time(), hours=2))


@pytest.fixture
def client(store, past):
    store.insert_outputs(past)
    return browse(store)


def finding(code, **fields):
    now = iso(time.time())
    given = {"id": code, "key": code, "severity": "alert", "project": PROJECT, "detail": f"About {code}."} | fields
    return Finding(code=code, opened_at=now, updated_at=now, **given)


def drift_of(outputs):
    return next(each for each in outputs if isinstance(each, Finding) and each.code == "agent_drift")


def test_every_page_of_an_empty_store_says_what_to_do(store):
    for path in TABS:
        page = browse(store).get(path)
        assert (page.status_code, 'class="empty"' in page.text) == (200, True), path


def test_every_page_works_for_one_bare_event(store):
    store.insert_outputs(outputs_of([Event(ts=time.time(), agent="lone", type="tokens", run_id="r")], {}))
    for path in (*TABS, "/agent?name=lone", "/agent?name=nobody", "/run?id=r"):
        assert browse(store).get(path).status_code == 200, path
    assert "/decisions" not in browse(store).get("/run?id=r").text


def test_a_drift_page_has_the_root_its_evidence_and_a_run(client, past):
    drift = drift_of(past)
    page = client.get(f"/findings/{drift.id}").text
    assert "researcher: root cause" in page
    assert "writer: symptom" in page
    assert page.count(">onset</text>") == 4
    assert 'class="band"' in page
    assert "concise-notes" in page
    example = next(link for link in links_of(page) if link.startswith("/run?"))
    assert parse_qs(urlsplit(example).query)["id"] == drift.data["example_runs"][:1]
    assert "Parallel efficiency" in client.get(example).text
    assert client.get(f"/findings/{drift.id}?signals=all").text.count("<figure") == len(drift.data["signals"])


def test_a_drift_page_outlives_its_series(store, past):
    store.insert_outputs([drift_of(past)])
    page = browse(store).get(f"/findings/{drift_of(past).id}").text
    assert "No values are stored" in page
    assert "output tokens a turn" in page


def test_every_code_has_a_page_whatever_it_names(store):
    assert SEVERITIES.keys() <= CODES.keys()
    codes = [*sorted(CODES.keys() - {*DRIFT_CODES, "threshold_crossed"}), "from_a_later_release"]
    data = {"count": 3, "lastAt": iso(1.8e9), "wait_s": 2.5, "ids": ["a", 1], "nested": [{"a": None}], "none": None}
    scopes = ({}, {"agent": "a"}, {"agent": "a", "run_id": "not stored"})
    found = [finding(code, data=data, **scopes[index % 3]) for index, code in enumerate(codes)]
    store.insert_outputs(found)
    for each in found:
        page = browse(store).get(f"/findings/{each.id}")
        assert (page.status_code, each.detail in page.text, "2.5 s" in page.text) == (200, True, True), each.code


def test_one_cause_in_many_runs_is_one_entry(store):
    store.insert_outputs([finding("retry_loop", id=f"f{n}", agent="a", run_id=f"r{n}") for n in range(30)])
    page = browse(store).get("/").text
    assert page.count("a is in a retry loop") == 1
    assert "29 more runs" in page
    assert "30 alerts" in page


def test_pages_say_when_the_pipeline_is_not_working(store):
    store.insert_outputs([finding("silent", agent="a")])
    assert "out of date: the disk is full" in browse(store, Inbox("the disk is full")).get("/").text
    assert "Headwater is not working" not in browse(store).get("/").text


def test_the_overview_takes_a_project(store):
    store.insert_outputs([finding("silent", id=name, project=name, agent=f"agent-{name}") for name in ("one", "two")])
    client = browse(store)
    assert all(name in client.get("/").text for name in ("agent-one", "agent-two"))
    page = client.get("/?project=two").text
    assert "agent-two" in page
    assert "agent-one" not in page


def test_resolved_findings_cover_the_projects_of_the_page_that_links_to_them(store):
    names = ("default", "two")
    store.insert_outputs(
        [
            finding("silent", id=name, project=name, agent=f"agent-{name}", resolved_at=iso(time.time()))
            for name in names
        ]
    )
    client = browse(store)
    for start, shown in (("/", [True, True]), ("/?project=two", [False, True]), ("/?project=default", [True, False])):
        (link,) = (each for each in links_of(client.get(start).text) if "state=resolved" in each)
        page = client.get(link).text
        assert [f"/findings/{name}" in links_of(page) for name in names] == shown
        assert ('name="project"' in page) == (start != "/")
        assert '<a href="/findings">All projects</a>' in page


def test_a_bad_request_is_a_page_that_names_the_cause(client):
    for path, status, cause in [
        *((f"{tab}?project=nope", 404, f"known projects: {PROJECT}") for tab in TABS),
        ("/?range=soon", 400, "is not a range"),
        ("/runs?page=-1", 400, "whole number"),
        ("/runs?outcome=fine", 400, "must be one of"),
        ("/run", 400, "?id="),
        ("/run?id=nope", 404, "No run has the id"),
        ("/findings/nope", 404, "reload"),
        ("/explore?series=nope", 400, "is not a series name"),
        ("/explore?series=briefing/route/wall_ms&per=translation/route/wall_ms", 400, "one task type"),
        ("/compare?base=v0", 404, "has no version"),
        ("/trends?order=luck", 400, "must be one of"),
        ("/nowhere", 404, "overview"),
    ]:
        page = client.get(path)
        assert (page.status_code, cause in page.text) == (status, True), path


def test_runs_are_filtered_and_paged(client):
    def listed(query):
        return {link for link in links_of(client.get(f"/runs?{query}").text) if link.startswith("/run?")}

    first, second = listed("task_type=briefing"), listed("task_type=briefing&page=2")
    assert len(first) == len(second) == 50
    assert not first & second
    assert all("id=briefing" in link for link in first | second)
    assert "✓ ok" not in client.get("/runs?outcome=error").text


def test_every_kind_of_link_works_with_markup_in_every_name(store):
    store.insert_outputs(outputs_of(with_markup(history(time.time(), hours=2))))
    client, waiting, kinds = browse(store), ["/"], set()
    while waiting:
        link = urlsplit(waiting.pop())
        kind = (link.path, *sorted(parse_qs(link.query).keys() - {"range", "state", "order", "page"}))
        if kind not in kinds and not link.path.startswith(("/api/", "/static/")):
            kinds.add(kind)
            page = client.get(link.geturl())
            assert page.status_code == 200, link
            assert MARKUP[:10] not in page.text, link
            waiting += links_of(page.text)
    assert {*TABS, "/run", "/agent"} <= {kind[0] for kind in kinds}


def test_a_ratio_is_of_sums_over_the_same_runs(client, past):
    asked = {"project": PROJECT, "series": "briefing/route/cost_usd", "per": "briefing/route/success", "points": 1}
    (point,) = client.get("/api/metric", params=asked).json()["points"]
    runs = [each for each in past if isinstance(each, RunSummary) and each.task_type == "briefing"]
    assert point["value"] == pytest.approx(sum(run.cost_usd for run in runs) / sum(run.outcome == "ok" for run in runs))


def test_a_threshold_is_checked_before_it_is_sent(client, store):
    inbox, good = Inbox(), {"name": "slow", "series": "briefing/route/wall_ms", "limit": "4e4"}
    writer = browse(store, inbox, write_token="secret")

    def save(body, path="/api/thresholds", token="secret"):
        return writer.post(f"{path}?project={PROJECT}", json=body, headers={"authorization": f"Bearer {token}"})

    assert save(good, token="wrong").status_code == 401
    assert save(good | {"series": "briefing/agent/nobody/latency_ms"}).status_code == 404
    assert save({"name": "never saved"}, "/api/thresholds/delete").status_code == 404
    for wrong in ({"limit": "nan"}, {"runs": 0}, {"name": ""}, {"limt": 1}, {"series": "briefing/route/conformance"}):
        assert save(good | wrong).status_code == 400, wrong
    success = good | {"series": "briefing/route/success", "direction": "below", "limit": 90}
    assert "90% is 0.9" in save(success).json()["error"]
    assert not inbox.sent
    assert save(good).status_code == 202
    assert [(event.id, event.params["limit"]) for event in inbox.sent] == [("threshold:slow", 40_000)]
    browse(store, inbox).post(f"/api/thresholds?project={PROJECT}&shares=percent", json=success)
    assert inbox.sent[-1].params["limit"] == 0.9


def test_a_limits_current_value_is_of_the_last_runs(client, store, past):
    runs = sorted(
        (each for each in past if isinstance(each, RunSummary) and each.task_type == "briefing"),
        key=lambda run: run.ended_at,
    )
    mean = sum(run.wall_ms for run in runs[-5:]) / 5
    assert current_value(store, PROJECT, "briefing/route/wall_ms", None, 5) == pytest.approx(mean, rel=1e-4)


def test_a_long_list_of_agents_comes_in_pages_with_the_troubled_first(store):
    statuses = "INSERT INTO agents_stored (project, agent, at, last_seen) SELECT '{}', concat('a', toString(number))"
    store.command(statuses.format(PROJECT) + ", now(), now() FROM numbers(2500)")
    store.insert_outputs([finding("silent", agent="a999")])
    first, second = (browse(store).get(f"/api/agents?offset={offset}").json() for offset in (0, 2000))
    assert (len(first["agents"]), first["more"], first["agents"][0]["agent"]) == (2000, True, "a999")
    assert (len({each["agent"] for each in first["agents"] + second["agents"]}), "more" in second) == (2500, False)
