"""The main job on real Kafka, Prometheus and Alertmanager, started as `make stack` starts them."""

import json
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from tests.support.kafka import require_java
from tests.support.monitoring import DEPLOY, Receiver, alertmanager_config, program, promql
from tests.support.processes import free_port, running, wait_for

pytestmark = pytest.mark.servers

STACK = [sys.executable, DEPLOY / "local" / "stack"]
AGENT = """
import sys, time
import headwater

headwater.init(kafka=sys.argv[1])
while True:
    headwater.emit("run", agent="clerk", capability="invoice")
    time.sleep(0.2)
"""
OPEN_SILENT = 'max without (instance, job) (headwater_findings_open{code="silent"})'


def free_ports():
    return {name: free_port() for name in ("kafka", "serve", "worker", "prometheus", "alertmanager")}


def port_flags(ports):
    return [f"--{name}-port={port}" for name, port in ports.items()]


@pytest.mark.timeout(600)
def test_a_silent_agent_pages_once_and_resolves_when_it_returns(tmp_path):
    require_java()
    program("prometheus")
    program("prometheus-alertmanager", "alertmanager")
    rules = tmp_path / "rules.json"
    rules.write_text("{}")
    ports = free_ports()
    serve, prometheus = (f"http://127.0.0.1:{ports[name]}" for name in ("serve", "prometheus"))
    agent = [sys.executable, "-c", AGENT, f"127.0.0.1:{ports['kafka']}"]

    with Receiver() as receiver:
        flags = ["--dir", tmp_path, "--rules", rules, "--scrape-every=1s", *port_flags(ports)]
        flags += ["--alertmanager-config", alertmanager_config(tmp_path, receiver.url)]

        def pages():
            return [body for body in receiver.bodies("/pager") if body["commonLabels"].get("source") == "headwater"]

        with running([*STACK, *flags]) as stack:
            wait_for(lambda: "Ready" in stack.output() or stack.poll() is not None, 400, "the stack's start")
            assert stack.poll() is None
            with running(agent):
                wait_for(lambda: httpx.get(f"{serve}/api/totals").json()["events"], what="the first event")
                # Only now, or a slow start of the agent would be a silence of its own.
                check = {"agent": "clerk", "capability": "invoice", "heartbeat": {"every": "8s"}}
                rules.write_text(json.dumps({"checks": [check]}))
                assert promql(prometheus, OPEN_SILENT) == []

            [page] = wait_for(pages)
            [alert] = page["alerts"]
            [finding] = wait_for(lambda: httpx.get(f"{serve}/api/findings").json()["findings"], what="the finding")
            assert (page["status"], alert["labels"]["alertname"]) == ("firing", "silent")
            [incident] = wait_for(lambda: httpx.get(f"{serve}/api/incidents").json()["incidents"], what="the incident")
            assert "should be heard from every 8s" in alert["annotations"]["description"]
            assert alert["annotations"]["finding_id"] == finding["id"]
            assert alert["generatorURL"] == f"{serve}/incidents/{incident['id']}"
            assert "clerk" in httpx.get(alert["generatorURL"], timeout=60).raise_for_status().text
            assert wait_for(lambda: promql(prometheus, OPEN_SILENT), what="the gauge") == [
                ({"project": "default", "agent": "clerk", "code": "silent", "severity": "alert"}, 1)
            ]

            with running(agent):
                wait_for(lambda: len(pages()) > 1, what="the resolution")
                wait_for(lambda: not promql(prometheus, OPEN_SILENT), what="the gauge's end")
                assert [each["status"] for each in pages()] == ["firing", "resolved"]
                wait_for(lambda: receiver.bodies("/watchdog"), what="the watchdog")
                assert promql(prometheus, 'ALERTS{alertname="HeadwaterPipelineDown"}') == []

            programs = psutil.Process(stack.pid).children()
            stack.send_signal(signal.SIGINT)
            assert stack.wait(120) == 0
            assert len(programs) == 5
            assert not any(each.is_running() for each in programs)


def test_a_port_in_use_is_named_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ports = free_ports() | {"prometheus": taken.getsockname()[1]}
        done = subprocess.run([*STACK, "--dir", tmp_path, *port_flags(ports)], capture_output=True, text=True)
    assert done.returncode == 2
    assert f"port {ports['prometheus']} is in use: choose another with --prometheus-port" in done.stderr
    assert not list(tmp_path.iterdir())
