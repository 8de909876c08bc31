"""The notifier and the shipped routes, on the real Alertmanager."""

import time

import httpx
import pytest

from tests.paging.harness import Paging
from tests.support.monitoring import Receiver, alertmanager, alertmanager_config
from tests.support.processes import free_port, wait_for

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def url(tmp_path_factory, receiver):
    directory = tmp_path_factory.mktemp("alertmanager")
    with alertmanager(directory, alertmanager_config(directory, receiver.url, slack=True)) as url:
        yield url


class Scene(Paging):
    """Each test has a project of its own, and runs on the wall clock as Alertmanager does."""

    def __init__(self, loop, url, receiver, project):
        super().__init__(loop, alertmanagers=(url,))
        self.url, self.receiver, self.project = url, receiver, project

    def report(self, *args, **fields):
        self.now = time.time()
        return super().report(*args, project=self.project, **fields)

    def until(self, condition):
        def step():
            self.now = time.time()
            self.deliver()
            return condition()

        return wait_for(step, what="the notification")

    def heard(self):
        return [
            (path.strip("/"), body["status"], body["groupLabels"]["alertname"])
            for path, body in self.receiver.requests
            if body.get("groupLabels", {}).get("project") == self.project
        ]

    def muted(self):
        alerts = httpx.get(f"{self.url}/api/v2/alerts", params={"filter": f'project="{self.project}"'}).json()
        return sorted(each["labels"]["alertname"] for each in alerts if each["status"]["inhibitedBy"])


@pytest.fixture
def scene(loop, url, receiver, request):
    return Scene(loop, url, receiver, request.node.name)


def test_a_warning_goes_to_chat_and_its_escalation_to_the_pager_once(scene):
    finding = scene.report_drift("critic", ["critic"], severity="warn")
    scene.until(scene.heard)
    scene.report_drift("critic", ["critic"], severity="alert")
    scene.until(lambda: len(scene.heard()) == 2)
    scene.report_drift("writer", ["writer", "critic"], code="handoff_drift")
    scene.restart()
    scene.until(lambda: "writer has drifted" in httpx.get(f"{scene.url}/api/v2/alerts").text)
    scene.resolve(finding)
    scene.until(lambda: ("pager", "resolved", "agent_drift") in scene.heard())
    assert scene.heard()[0] == ("chat", "firing", "agent_drift")
    assert [status for to, status, _ in scene.heard() if to == "pager"] == ["firing", "resolved"]


def test_a_drifts_symptom_joins_it_and_a_silence_mutes_its_shortfall(scene):
    drift = scene.report_drift("writer", ["writer", "critic"])
    scene.report("silent", capability="invoice")
    scene.until(lambda: len(scene.heard()) == 2)
    scene.report_run("r1", agent="critic")
    scene.report("short", code="below_expected", capability="invoice")
    scene.report_run("r2", agent="planner", code="handoff_loop")
    scene.until(lambda: len(scene.heard()) >= 3 and scene.muted() == ["below_expected"])
    assert {name for *_, name in scene.heard()} == {"agent_drift", "silent", "handoff_loop"}
    scene.resolve(drift)
    scene.until(lambda: ("pager", "resolved", "agent_drift") in scene.heard())
    assert "retry_loop" not in {name for *_, name in scene.heard()}


def test_slack_templates_keep_an_agents_text_inert(scene, receiver):
    finding = scene.report("k", code="auth_failure", agent="<!channel>", detail="@here <https://evil.example|x>")
    [message] = scene.until(lambda: [body for body in receiver.bodies("/slack") if finding.id in str(body)])
    [attachment] = message["attachments"]
    assert attachment["title"] == "Firing: &lt;!channel&gt; was refused access"
    assert attachment["text"].strip() == (
        "@\u200bhere &lt;https://evil.example|x&gt;. First: Renew its credentials for this target, and check their "
        f"scopes. <https://headwater.example/incidents/{finding.id}|Details>"
    )


def test_pages_wait_for_alertmanager_and_a_dead_pipeline_mutes_absences(loop, receiver, tmp_path):
    port = free_port()
    scene = Scene(loop, f"http://127.0.0.1:{port}", receiver, "late")
    scene.report("login", code="auth_failure", capability="email")
    scene.deliver()
    with alertmanager(tmp_path, alertmanager_config(tmp_path, receiver.url), port) as url:
        assert scene.until(scene.heard) == [("pager", "firing", "auth_failure")]
        down = {"labels": {"alertname": "HeadwaterPipelineDown", "severity": "alert"}}
        httpx.post(f"{url}/api/v2/alerts", json=[down]).raise_for_status()
        wait_for(lambda: "HeadwaterPipelineDown" in str(receiver.bodies("/pager")))
        scene.report("silent", capability="invoice")
        assert scene.until(scene.muted) == ["silent"]
