import time

import msgspec
import pytest
from msgspec.structs import replace

from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Cause, Entry, Evidence, Hurt, Reading
from headwater_schemas.times import iso
from tests.support.pages import MARKUP, Inbox, browse, incident, links_of, stored

NOW = iso(time.time())
RAISED = "Failures of openai now need 99% of calls."


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def client(store, inbox):
    told = [Entry(NOW, "opened"), Entry(NOW, "escalated"), Entry(NOW, "false_alarm", "ana", "a load test")]
    about = {"code": "stall", "severity": "warn", "project": "shop", "opened_at": NOW, "updated_at": NOW}
    store.insert_outputs(
        [
            *stored([Event(ts=time.time(), agent="a", type="step", project=name) for name in ("shop", "other")]),
            Finding(id="joined", key="k", agent="writer", detail="writer has stalled.", **about),
            incident(findings=["joined"]),
            incident("taken", ago=10, state="acknowledged"),
            incident("mild", ago=20, severity="warn", project="other", environment="staging"),
            incident("false", resolved_at=NOW, state="false_alarm", history=told, raised_threshold=RAISED),
        ]
    )
    return browse(store, inbox)


def test_the_list_has_the_open_ones_with_what_nobody_has_taken_up_first(client):
    def listed(query=""):
        return [each["id"] for each in client.get(f"/api/incidents?{query}").json()["incidents"]]

    assert listed() == ["outage", "mild", "taken"]
    assert listed("state=all") == ["outage", "mild", "taken", "false"]
    assert listed("project=other") == listed("environment=staging") == ["mild"]
    assert listed("min_severity=alert&offset=1") == ["taken"]
    assert client.get("/api/incidents?state=soon").status_code == 400


def test_an_incident_comes_back_as_its_latest_revision_was_stored(store):
    latest = incident(revision=2, state="snoozed", snoozed_until=NOW, alerted_at=NOW)
    store.insert_outputs([latest, incident()])
    assert browse(store).get("/api/incidents/outage").json() == msgspec.to_builtins(latest)
    assert browse(store).get("/api/incidents/nope").status_code == 404


def test_each_action_is_a_triage_event_that_needs_the_write_token(client, store, inbox):
    assert browse(store, inbox, write_token="secret").post("/api/incidents/outage/ack").status_code == 401
    assert client.post("/api/incidents/outage/ack").status_code == 202
    for path in ("outage/snooze?for=2h", "outage/resolve", "outage/false-alarm", "false/restore"):
        assert client.post(f"/api/incidents/{path}", json={"by": "ana", "note": "on it"}).status_code == 202
    assert [each.action for each in inbox.sent] == ["ack", "snooze", "resolve", "false_alarm", "restore"]
    snooze = inbox.sent[1]
    assert (snooze.type, snooze.agent, snooze.project, snooze.id) == ("triage", "-", "shop", "outage")
    assert (snooze.approver, snooze.reason, round(snooze.deadline - snooze.ts)) == ("ana", "on it", 7200)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("incidents/nope/ack", "", 404, "no incident"),
        ("incidents/false/ack", "", 400, "already resolved"),
        ("incidents/false/false-alarm", "", 400, "already marked"),
        ("incidents/outage/restore", "", 400, "not marked"),
        ("incidents/outage/snooze?for=soon", "", 400, "not a duration"),
        ("incidents/outage/snooze?for=0s", "", 400, "from 1s"),
        ("incidents/outage/snooze?for=999d", "", 400, "to 28d"),
        ("incidents/outage/ack", "by=ana", 400, "must be JSON"),
        ("maintenance", "", 400, "name a project"),
        ("maintenance?project=shop", '{"servce": "api"}', 400, "servce"),
        ("maintenance/nope/end", "", 404, "no maintenance window"),
    ],
)
def test_bad_triage_is_refused_with_its_cause(client, inbox, path, body, status, cause):
    reply = client.post(f"/api/{path}", content=body)
    assert (reply.status_code, cause in reply.json()["error"], inbox.sent) == (status, True, [])


def test_a_maintenance_window_is_listed_until_it_is_ended(client, store, inbox):
    begun = client.post("/api/maintenance?project=shop&for=2h", json={"service": "api", "by": "ana"}).json()
    store.insert_outputs(stored(inbox.sent))
    (window,) = client.get("/api/maintenance").json()["maintenance"]
    assert (window["id"], window["service"], window["environment"], window["by"]) == (begun["id"], "api", None, "ana")
    assert "nobody is told about api" in client.get("/?project=shop").text
    assert "Maintenance:" not in client.get("/?project=other").text
    assert f"/api/maintenance/{begun['id']}/end" in client.get("/incidents").text

    assert client.post(f"/api/maintenance/{begun['id']}/end").status_code == 202
    store.insert_outputs(stored(inbox.sent))
    assert (inbox.sent[1].id, inbox.sent[1].deadline < time.time()) == (begun["id"], True)
    assert client.get("/api/maintenance").json() == {"maintenance": []}


def test_the_doctors_test_run_does_not_make_a_lone_project_need_naming(store, inbox):
    events = [Event(ts=time.time(), agent="a", type="step", project=name) for name in ("shop", "headwater-doctor")]
    store.insert_outputs(stored(events))
    assert browse(store, inbox).post("/api/maintenance?for=1h").status_code == 202
    assert [each.project for each in inbox.sent] == ["shop"]


def test_notifications_are_counted_and_a_raised_threshold_can_be_undone(client):
    counts = client.get("/api/notifications?project=shop").json()
    assert [counts[name] for name in ("incidents", "notifications", "false_notifications")] == [3, 4, 2]
    assert [each["incident"] for each in counts["raised_thresholds"]] == ["false"]
    for path in ("/incidents?project=shop", "/incidents/false"):
        page = client.get(path).text
        assert (RAISED in page, "/api/incidents/false/restore" in page) == (True, True), path
    assert "Marked as a false alarm by ana" in page
    assert "/ack" not in page


def test_the_overview_leads_with_incidents_and_a_finding_links_to_its_own(client):
    for path in ("/", "/?project=shop"):
        links = links_of(client.get(path).text)
        assert links.index("/incidents/outage") < links.index("/findings/joined")
    assert "/incidents/outage" in links_of(client.get("/findings/joined").text)


def test_an_incidents_page_has_its_cause_evidence_and_runs(client):
    page = client.get("/incidents/outage").text
    for words in ("provider <strong>openai", "94%", "0.1%", "anthropic", "✓ well", "<pre>HTTP 529", "status page"):
        assert words in page
    expected = {"/run?project=shop&id=run-1", "/findings/joined", "/runs?project=shop&tenant=acme"}
    assert expected <= set(links_of(page))


def test_markup_stays_text_and_a_bare_incident_has_a_page(client, store):
    cause, reading = Cause("user", MARKUP), Reading(kind="agent", name=MARKUP, what=MARKUP, unit="times", value=0)
    evidence = Evidence(
        readings=[replace(reading, unit=unit) for unit in ("share", "times", "usd", "seconds", "score", "count")],
        hurt=Hurt(services=[MARKUP]),
        candidates=[Cause("handoff", MARKUP)],
        **dict.fromkeys(("error", "change"), MARKUP),
        **{name: [MARKUP] for name in ("example_runs", "next_checks")},
    )
    texts = dict.fromkeys(("title", "latest_text", "environment", "resolution", "raised_threshold"), MARKUP)
    history = [Entry(NOW, "ack", MARKUP, MARKUP)]
    odd = incident("odd", latest_cause=cause, evidence=evidence, history=history, **texts)
    store.insert_outputs([odd, incident("bare", evidence=Evidence(), history=[])])
    for path in ("/", "/incidents", "/incidents/bare", "/incidents/odd"):
        page = client.get(path)
        assert (page.status_code, MARKUP[:10] in page.text) == (200, False), path
    assert "No single cause" in page.text
