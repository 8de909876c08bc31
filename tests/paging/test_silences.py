"""Answered incidents and wrong clocks, on the real Alertmanager."""

import time

import httpx
import pytest
import yaml

from tests.paging.delivery import TITLE, Delivery, after, incident_page
from tests.support.monitoring import Receiver, alertmanager, alertmanager_config
from tests.support.processes import wait_for

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def pager():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def url(tmp_path_factory, pager):
    """One that reminds every second."""
    directory = tmp_path_factory.mktemp("alertmanager")
    path = alertmanager_config(directory, pager.url)
    config = yaml.safe_load(path.read_text())
    config["route"]["routes"][-1]["repeat_interval"] = "1s"
    path.write_text(yaml.safe_dump(config))
    with alertmanager(directory, path) as url:
        yield url


def alerts(url, project):
    return httpx.get(f"{url}/api/v2/alerts", params={"filter": f'project="{project}"'}).json()


def silences(url):
    return [each for each in httpx.get(f"{url}/api/v2/silences").json() if each["status"]["state"] != "expired"]


def test_an_answer_stops_the_repeats_through_a_crash_and_its_end_is_still_told(loop, url, pager):
    def heard():
        return [body for body in pager.bodies("/pager") if body["groupLabels"]["project"] == "shop"]

    delivery = Delivery(loop, alertmanagers=(url,))
    delivery.tell(page := incident_page(project="shop", environment="production"))
    [alert] = alerts(url, "shop")
    assert {"cause_kind": "provider", "cause": "openai", "environment": "production"}.items() <= alert["labels"].items()
    assert (alert["annotations"]["summary"], alert["annotations"]["description"]) == (TITLE, "41 of 44 calls failed.")
    wait_for(lambda: len(heard()) >= 2)

    before_the_answer = delivery.checkpoint()
    delivery.tell(page := after(page, "snooze"))
    delivery.restart(before_the_answer)
    delivery.tell()
    assert len(silences(url)) == 1
    time.sleep(0.6)
    count = len(heard())
    time.sleep(2.5)
    assert len(heard()) == count

    delivery.tell(page := after(page, "woke"))
    assert not silences(url)
    wait_for(lambda: any(each["labels"].get("call") == "2" for each in heard()[-1]["alerts"]))
    delivery.tell(page := after(page, "ack"))
    assert [each["status"]["state"] for each in alerts(url, "shop")] == ["suppressed"]
    delivery.tell(after(page, "recovered"))
    wait_for(lambda: heard()[-1]["status"] == "resolved", 20)
    assert not silences(url)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("ahead", [0.1, 600, -7200])
def test_an_alert_fires_and_resolves_at_once_whatever_our_clock_says(loop, url, ahead, restarts):
    project, delivery = f"clock{ahead}{restarts}", Delivery(loop, alertmanagers=(url,))

    def tell(*pages):
        delivery.now = time.time() + ahead
        delivery.tell(*pages, after=0)
        delivery.tell(after=0)

    tell(page := incident_page(project, project=project))
    assert alerts(url, project)
    if restarts:
        delivery.restart()
    tell(after(page, "recovered"))
    assert not alerts(url, project)


def test_alerts_still_arrive_where_silences_cannot_be_made(loop, api, caplog):
    delivery = Delivery(loop, alertmanagers=(api.url,))
    delivery.tell(after(incident_page("answered"), "ack"), incident_page("new"))
    assert len(api.bodies("/api/v2/alerts")[0]) == 2
    assert "alerts arrive, but not silences" in caplog.text
