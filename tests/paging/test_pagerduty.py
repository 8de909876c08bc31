"""Events API v2, against a receiver that refuses what PagerDuty's reference says that it would."""

import pytest
from msgspec.structs import replace

from tests.paging.delivery import TEXT, Delivery, after, incident_page

KEY = "k" * 32


def breaks_the_reference(event):
    payload = event.get("payload", {})
    return not (
        event["routing_key"] == KEY
        and event["event_action"] in ("trigger", "acknowledge", "resolve")
        and 0 < len(event["dedup_key"]) <= 255
        and (
            event["event_action"] != "trigger"
            or (
                0 < len(payload["summary"]) <= 1024
                and payload["source"]
                and payload["severity"] in ("critical", "error", "warning", "info")
            )
        )
    )


@pytest.fixture
def delivery(loop, api, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_KEY", KEY)
    api.status, api.refuses = 202, breaks_the_reference
    return Delivery(loop, [{"type": "pagerduty", "url": f"{api.url}/v2/enqueue", "secret": {"env": "PAGERDUTY_KEY"}}])


def story(api):
    """Each action, with the number of the alert that it is for."""
    keys = list(dict.fromkeys(event["dedup_key"] for event in api.bodies()))
    return [f"{event['event_action']} {keys.index(event['dedup_key']) + 1}" for event in api.bodies()]


def test_an_incident_is_triggered_acknowledged_and_resolved_once_across_restarts(delivery, api):
    page = incident_page(project="shop", environment="production", text=TEXT + " 🔥" * 900)
    for each in (page, after(page, "ack"), after(after(page, "ack"), "recovered")):
        delivery.tell(each)
        delivery.restart()
        delivery.tell(after=7200)
    assert story(api) == ["trigger 1", "acknowledge 1", "resolve 1"]
    payload = api.bodies()[0]["payload"]
    assert payload["summary"].startswith(f"[shop] {TEXT}")
    assert (payload["severity"], payload["component"], payload["group"]) == ("critical", "openai", "production")
    assert api.bodies()[0]["links"][0]["href"] == "https://headwater.example/incidents/i1"
    assert KEY.encode() not in delivery.checkpoint()


def test_news_opens_a_new_alert_since_a_trigger_on_an_old_one_wakes_no_one(delivery, api):
    delivery.tell(page := incident_page(severity="warn"))
    delivery.tell(page := replace(page, severity="alert"))
    delivery.tell(page := after(page, "snooze"))
    delivery.tell(page := after(page, "woke"))
    delivery.tell(after(page, "recovered"))
    assert story(api) == ["trigger 1", "trigger 2", "resolve 1", "acknowledge 2", "trigger 3", "resolve 2", "resolve 3"]


def test_what_passed_in_an_outage_is_put_on_record_and_a_backlog_wakes_no_one(delivery, api):
    api.status = 500
    delivery.tell(page := incident_page())
    delivery.tell(after(page, "recovered"), after(incident_page("old"), "recovered"))
    api.status = 202
    delivery.tell(after=20)
    assert story(api) == ["trigger 1", "resolve 1", "resolve 2"]
