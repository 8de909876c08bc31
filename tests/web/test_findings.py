import time

import pytest
from msgspec import to_builtins

from headwater_pipeline.ingest.dead_letters import set_aside
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.times import iso
from tests.support.pages import browse, incident, links_of, outputs_of

NOW = time.time()


def finding(id, ago, **fields):
    given = {"code": "retry_loop", "severity": "warn", "agent": "Writer", "detail": "It loops."} | fields
    return Finding(id=id, key=id, project="default", opened_at=iso(NOW - ago), updated_at=iso(NOW), **given)


def page_of(store, events, code, **check):
    outputs = outputs_of(events, {"checks": [{"agent": "mailer", "capability": "mail", **check}]})
    store.insert_outputs(outputs)
    found = next(each for each in outputs if isinstance(each, Finding) and each.code == code)
    return browse(store).get(f"/findings/{found.id}").text


def other_work(since):
    return [Event(ts=since + n, agent="mailer", type="action", capability="tidy", detail="swept") for n in range(20)]


def test_an_open_stall_says_how_long_it_has_lasted_by_now(store):
    detail, data = (
        "Writer has produced nothing for 20s while active.",
        {"since": iso(time.time() - 665), "silent_s": 20},
    )
    store.insert_outputs(
        [
            finding("s", 650, code="stall", detail=detail, data=data),
            incident(project="default", code="stall", findings=["s"], latest_text=detail, text=detail),
        ]
    )
    for path in ("/", "/findings", "/findings/s", "/incidents", "/incidents/outage"):
        page = browse(store).get(path).text.partition("The first notification")[0]
        assert ("nothing for 11m" in page, "for 20s" in page) == (True, False), path


@pytest.mark.parametrize("run_id", [None, "r"])
def test_a_streak_shows_its_failures_and_another_agents_deploy(store, run_id):
    mail = {"agent": "mailer", "capability": "mail", "type": "failed", "target": "smtp", "run_id": run_id}
    events = [Event(ts=NOW - 900, agent="ci", type="change", what="deploy", after="4f2a9c1")]
    events += [Event(ts=NOW - 600 + n, detail=f"timeout {n}", **mail) for n in range(3)]
    page = page_of(store, events + other_work(NOW - 500), "failure_streak", streak={"failures": 3})
    assert [words in page for words in ("timeout 0", "timeout 1", "4f2a9c1", "swept")] == [True, True, True, False]


def test_a_silence_shows_the_last_events_of_its_capability_however_old(store):
    last = Event(ts=NOW - 5 * 86400, agent="mailer", capability="mail", type="action", detail="the last mail")
    page = page_of(store, [last, *other_work(NOW - 500)], "silent", heartbeat={"every": "1h"})
    assert ("the last mail" in page, "swept" in page) == (True, False)


def test_an_incident_shows_the_deploy_before_it_and_a_signals_finding_its_readings(store):
    outage, deploy = (
        incident(project="default"),
        Event(ts=NOW - 900, agent="ci", type="change", what="deploy", after="4f2a9c1"),
    )
    data = to_builtins({"title": outage.title, "cause": outage.cause, "evidence": outage.evidence})
    store.insert_outputs(
        [*outputs_of([deploy], {}), outage, finding("f", 60, code="calls_failing", agent=None, data=data)]
    )
    assert "4f2a9c1" in browse(store).get("/incidents/outage").text
    assert "<strong>94%</strong>" in browse(store).get("/findings/f").text


def test_findings_come_newest_first_with_their_end_and_length_and_filters_forgive(store):
    over = finding("old", 7500, severity="alert", resolved_at=iso(NOW - 7200))
    store.insert_outputs([over, finding("new", 130), finding("other", 600, agent="critic", code="silent")])
    client = browse(store)

    def listed(query):
        return [link[10:] for link in links_of(client.get(f"/findings?{query}").text) if link.startswith("/findings/")]

    assert listed("state=all") == ["new", "other", "old"]
    assert listed("state=all&order=severity") == ["old", "other", "new"]
    assert (
        listed("agent=writer+") == listed("code=Retry+loop+") == listed("code=RETRY_LOOP&severity=Warning") == ["new"]
    )
    page = client.get("/findings?state=all").text
    assert ("lasted 5m, ended" in page, "open for" in page) == (True, True)


def test_rejected_input_that_is_cut_says_so_and_can_be_dismissed(store):
    store.insert_outputs(
        set_aside([BadInput(1, "long", b"x" * 5000), BadInput(2, "short", "é".encode())], "f", "b", NOW)
    )
    client = browse(store)
    assert client.get("/rejected").text.count("cut here") == 1
    client.post("/api/rejected/dismiss?id=b-0")
    assert [(row["reason"], row["is_cut"]) for row in client.get("/api/rejected").json()["rejected"]] == [
        ("short", False)
    ]


def test_pages_say_when_the_store_takes_no_rows(store):
    store.failing["runs_stored"] = "the disk is full"
    try:
        assert "the store is not taking new runs" in browse(store).get("/").text
    finally:
        store.failing.clear()
