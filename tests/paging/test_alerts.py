"""What the notifier asks of Alertmanager's API, on a clock that the test moves."""

import pytest

from headwater_pipeline.alerts.channels import alertmanager
from headwater_pipeline.alerts.notifier import Notifier
from headwater_processors.incidents import IncidentProcessor
from headwater_processors.paging import book
from headwater_processors.processor import Placement
from headwater_schemas.times import parse_time
from tests.paging.harness import Paging
from tests.support.monitoring import Receiver
from tests.support.processes import wait_for


@pytest.fixture
def paging(loop, api):
    return Paging(loop, alertmanagers=(f"{api.url}/prefix/",))


def sent(api):
    return [alert for body in api.bodies() for alert in body]


def firing(api, now):
    latest = {tuple(sorted(alert["labels"].items())): alert for alert in sent(api)}
    return [alert for alert in latest.values() if parse_time(alert["endsAt"]) > now + 0.001]


def test_an_alert_is_sent_again_while_open_and_resolved_once(paging, api):
    finding = paging.report("k")
    paging.deliver()
    changed = paging.notifier.changed
    for _ in range(6):
        paging.deliver(after=10)
    assert [path for path, _ in api.requests] == ["/prefix/api/v2/alerts"] * 3
    assert paging.notifier.changed == changed
    paging.resolve(finding)
    for _ in range(3):
        paging.deliver(after=40)
        assert not firing(api, paging.now)
    assert len(sent(api)) == 4


def test_labels_hold_no_run_id_or_text_and_annotations_count_the_runs(paging, api):
    first = paging.report_run("run-0", detail="Free text.")
    paging.deliver()
    changed = paging.notifier.changed
    for number in range(1, 1000):
        paging.report_run(f"run-{number}")
    paging.deliver(after=3)
    assert paging.notifier.changed == changed
    [alert] = firing(api, paging.now)
    assert alert["labels"] == {
        "alertname": "retry_loop",
        "source": "headwater",
        "severity": "alert",
        "project": "default",
        "agent": "clerk",
        "tool": "search",
        "cause_kind": "tool",
        "cause": "search",
        "page": alert["labels"]["page"],
    }
    assert alert["annotations"]["description"].startswith(
        "Free text. Seen in 1,000 runs, such as run-997, run-998, run-999."
    )
    assert alert["generatorURL"] == f"https://headwater.example/incidents/{first.id}"


def test_a_revised_root_changes_the_text_and_not_the_labels(paging, api):
    paging.report_drift("critic", ["critic"])
    paging.deliver()
    paging.restart()
    paging.report_drift("writer->critic", ["writer", "critic"], code="handoff_drift")
    paging.deliver(after=3)
    before, after = sent(api)
    assert before["labels"] == after["labels"]
    assert after["annotations"]["summary"] == "writer → critic has drifted"


def test_only_trouble_soon_after_a_drift_and_on_its_path_joins_it(paging, api):
    def tools():
        return sorted(each["labels"].get("tool", "-") for each in firing(api, paging.now))

    paging.report_drift("writer", ["writer", "critic"])
    paging.report_run("r1", agent="critic", tool="downstream")
    paging.report_run("r2", agent="planner", tool="upstream")
    paging.report_run("r3", agent="critic", tool="elsewhere", project="other")
    paging.report_run("r4", agent="critic", tool="hung", code="stall")
    paging.deliver()
    paging.now += 7200
    paging.report_run("r5", agent="critic", tool="later")
    paging.deliver()
    assert tools() == ["-", "elsewhere", "hung", "later", "upstream"]

    paging.report_drift("planner", ["planner"])
    paging.deliver(after=3)
    assert tools() == ["-", "downstream", "elsewhere", "hung", "later", "upstream"]


def test_an_alert_that_came_and_went_in_an_outage_fires_late(paging, api):
    api.status = 503
    finding = paging.report("k")
    paging.deliver()
    paging.resolve(finding)
    paging.deliver(after=7200)
    paging.restart()
    api.status = 200
    paging.deliver(after=20)
    [alert] = firing(api, paging.now)
    assert "before Alertmanager could be told" in alert["annotations"]["description"]
    paging.deliver(after=alertmanager.LATE_FIRES_FOR)
    assert not firing(api, paging.now)


def test_a_backlog_of_findings_that_are_over_wakes_no_one(paging, api):
    paging.resolve(paging.report("k"))
    paging.deliver()
    assert not firing(api, paging.now)


def test_an_alert_fired_just_before_a_crash_is_resolved_by_the_replay(paging, api):
    finding = paging.report("k")
    paging.deliver()
    paging.now += 20
    paging.notifier, paging.incidents = Notifier(paging.destinations), IncidentProcessor(Placement())
    paging.configure(paging.rules)
    paging.take([finding])
    paging.resolve(finding)
    assert firing(api, paging.now)
    paging.deliver()
    assert not firing(api, paging.now)


def test_a_member_of_a_cluster_that_was_away_does_not_page_again(loop, api):
    with Receiver() as away:
        away.status = 503
        paging = Paging(loop, alertmanagers=(api.url, away.url))
        finding = paging.report("k")
        paging.deliver()
        assert firing(api, paging.now)
        paging.resolve(finding)
        paging.deliver(after=60)
        away.status = 200
        paging.deliver(after=60)
        assert len(sent(away)) == 1
        assert not firing(away, paging.now)


@pytest.mark.parametrize("hung", ["api", "chat"])
def test_a_hung_destination_does_not_delay_the_other(loop, api, chat, hung):
    stuck, healthy = (api, chat) if hung == "api" else (chat, api)
    stuck.answering.clear()
    paging = Paging(loop, alertmanagers=(api.url,), webhook=chat.url)

    def told(key):
        paging.deliver(after=3, settle=False)
        paging.idle(0.05)
        return f"About {key}." in str(healthy.requests)

    for key in ("first", "second"):
        paging.report(key)
        wait_for(lambda key=key: told(key))
    assert not stuck.requests
    stuck.answering.set()
    paging.deliver()


def test_more_alerts_than_a_batch_all_arrive(paging, api):
    for number in range(1200):
        paging.report(f"k{number}")
    for _ in range(4):
        paging.deliver(after=0.5)
    assert [len(body) for body in api.bodies()] == [500, 500, 200]


def test_state_is_bounded(paging, api, monkeypatch):
    monkeypatch.setattr(book, "MAX_OPEN_FINDINGS", 50)
    monkeypatch.setattr(book, "REMEMBERED", 10)
    monkeypatch.setattr(alertmanager, "MAX_ENDED", 10)
    api.status = 503
    sizes = []
    for batch in range(6):
        found = [paging.report(f"k{batch}-{number:02}") for number in range(20)]
        for number in range(100):
            paging.report_run(f"run-{batch}-{number}")
        paging.deliver(after=20)
        for finding in found:
            paging.resolve(finding)
        paging.deliver(after=20)
        sizes.append(len(paging.notifier.snapshot()))
    assert sizes[-1] < sizes[2] * 1.05
    api.status = 200
    paging.deliver(after=20)
    assert [each["annotations"]["runs"] for each in sent(api) if "runs" in each["annotations"]] == ["600"]
