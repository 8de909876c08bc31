"""`serve` without Kafka: nothing that it acknowledged is lost."""

import json
import resource
import signal
import sys
import time

import httpx
import psutil

from tests.pipeline.crashing import SERVE_STEPS
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.monitoring import Receiver
from tests.support.processes import free_port, headwater, running, serving, wait_for

RULES = {"defaults": {"lateness": "1s"}, "checks": [{"agent": "a", "capability": "c", "streak": {"failures": 2}}]}


def failures(count):
    return [{"ts": time.time(), "agent": "a", "capability": "c", "type": "failed"} for _ in range(count)]


def streaks(api):
    return [each["data"]["count"] for each in api.get("/api/findings?state=all").json().get("findings", [])]


def rules_flag(tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(RULES))
    return "--rules", tmp_path / "rules.json"


def test_a_kill_at_each_step_of_a_checkpoint_loses_and_doubles_nothing(tmp_path):
    port, flags = free_port(), rules_flag(tmp_path)
    url = f"http://127.0.0.1:{port}"
    for step in SERVE_STEPS:
        command = [sys.executable, "-m", "tests.pipeline.crashing", step, "serve", "--port", port, "--home", tmp_path]
        with running([*command, *flags]) as process:
            wait_for(lambda: httpx.get(f"{url}/healthz", timeout=60))
            assert httpx.post(f"{url}/v1/events", json=[*failures(5), "junk"], timeout=60).status_code == 202
            assert process.wait(60) == -signal.SIGKILL
    with serving(tmp_path, *flags) as api:
        assert api.get("/api/totals").json()["events"] == 15
        assert len(api.get("/api/rejected").json()["rejected"]) == 3
        wait_for(lambda: streaks(api) == [15])


def test_a_full_disk_refuses_input_until_there_is_room(tmp_path):
    with serving(tmp_path, *rules_flag(tmp_path)) as api:
        assert api.post("/v1/events", json=failures(2)).status_code == 202
        process = psutil.Process(api.process.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        refused = api.post("/v1/events", json=failures(100))
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "2")
        assert api.get("/readyz").status_code == 503
        process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        wait_for(lambda: api.get("/readyz").status_code == 200)
        assert api.post("/v1/events", json=failures(1)).status_code == 202
        wait_for(lambda: streaks(api) == [3] and api.get("/api/totals").json()["events"] == 3)


def test_paging_goes_on_while_clickhouse_is_away_and_rows_wait_on_disk(tmp_path):
    port = free_port()
    flags = (*rules_flag(tmp_path), "--clickhouse", f"http://{USER}:secret@127.0.0.1:{port}/other")
    with Receiver() as webhook, serving(tmp_path / "home", *flags, "--webhook", webhook.url) as api:
        assert api.post("/v1/events", json=failures(3)).status_code == 202
        wait_for(lambda: webhook.requests)
        assert api.get("/api/findings").status_code == 503
    with stand_in(port, tmp_path / "clickhouse", "secret"), serving(tmp_path / "home", *flags) as api:
        wait_for(lambda: streaks(api) == [3] and api.get("/api/totals").json()["events"] == 3)


def test_a_second_server_on_the_same_home_is_refused(tmp_path):
    with serving(tmp_path):
        second = headwater("serve", "--port", free_port(), "--home", tmp_path)
    assert second.returncode == 2
    assert "another Headwater is using" in second.stderr
