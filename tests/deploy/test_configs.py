"""The shipped configuration, checked by the tools that read it."""

import json
import os
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.monitoring import DEPLOY, program

ROOT = DEPLOY.parent
ALERTMANAGER = DEPLOY / "alertmanager" / "alertmanager.yml"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_prometheus_accepts_its_config_and_the_rules_pass_their_tests():
    promtool = program("promtool")
    assert "SUCCESS" in run(promtool, "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yml")
    assert "SUCCESS" in run(promtool, "test", "rules", "tests/deploy/rules.test.yml")


def test_alertmanager_accepts_its_config_also_with_the_example_receivers(tmp_path):
    assert "SUCCESS" in run(program("amtool"), "check-config", ALERTMANAGER)
    filled = tmp_path / "alertmanager.yml"
    filled.write_text(ALERTMANAGER.read_text().replace("\n    # ", "\n    "))
    assert "slack_configs" in yaml.safe_load(filled.read_text())["receivers"][1]
    assert "SUCCESS" in run(program("amtool"), "check-config", filled)


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("alertname=silent severity=alert", "pager"),
        ("alertname=spike severity=warn", "chat"),
        ("alertname=HeadwaterPipelineDown severity=alert", "pager"),
        ("alertname=HeadwaterWatchdog severity=none", "watchdog"),
    ],
)
def test_routes(labels, receiver):
    routed = run(program("amtool"), "config", "routes", "test", f"--config.file={ALERTMANAGER}", *shlex.split(labels))
    assert routed.strip() == receiver


def test_every_pipeline_alert_is_documented():
    [group] = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"]
    manual = (ROOT / "docs" / "metrics.md").read_text()
    assert [rule["alert"] for rule in group["rules"] if f"`{rule['alert']}`" not in manual] == []


@pytest.mark.parametrize("name", COMPOSE["services"])
def test_each_service_is_pinned_checked_and_on_loopback(name):
    service = COMPOSE["services"][name]
    assert "build" in service or service["image"].rpartition(":")[2].count(".") >= 2
    assert service["healthcheck"]["test"]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert all((ROOT / mount.split(":")[0]).exists() for mount in service.get("volumes", []) if mount.startswith("."))


def test_every_secret_of_the_compose_file_is_generated_and_what_was_set_stays(tmp_path):
    needed = set(re.findall(r"\$\{(\w+(?:TOKEN|PASSWORD))", (ROOT / "docker-compose.yml").read_text()))
    edited, fresh = tmp_path / "edited", tmp_path / "fresh"
    edited.write_text("HEADWATER_WORKERS=3\r\nCLICKHOUSE_PASSWORD=mine", encoding="utf-8-sig")
    for path in (edited, edited, fresh):
        run(DEPLOY / "make-env", path)
    first, second = ([line.split("=") for line in path.read_text().splitlines()] for path in (edited, fresh))
    assert sorted(name for name, _ in first) == sorted([*needed, "HEADWATER_WORKERS"])
    assert dict(first)["CLICKHOUSE_PASSWORD"] == "mine"
    assert len({value for _, value in first + second}) == len(first + second)
    assert fresh.stat().st_mode & 0o077 == 0


def test_each_log_table_that_clickhouse_is_told_of_expires_or_is_off():
    tables = [each for each in ElementTree.parse(DEPLOY / "clickhouse" / "logs.xml").getroot() if each.tag != "logger"]
    assert {"trace_log", "text_log", "metric_log", "query_log"} <= {each.tag for each in tables}
    assert all(each.get("remove") or each.findtext("ttl") for each in tables)


def test_docker_compose_accepts_the_file_and_gives_prometheus_the_read_token(monkeypatch, tmp_path):
    run(DEPLOY / "make-env", tmp_path / "env")
    monkeypatch.setenv("HEADWATER_READ_TOKEN", "mine")
    has_plugin = shutil.which("docker") and not subprocess.run(["docker", "compose"], capture_output=True).returncode
    compose = ["docker", "compose"] if has_plugin else [program("docker-compose")]
    bare = subprocess.run([*compose, "--env-file", os.devnull, "config"], capture_output=True, text=True, cwd=ROOT)
    assert "run deploy/make-env" in bare.stderr
    config = json.loads(run(*compose, "--env-file", tmp_path / "env", "config", "--format", "json"))
    assert config["services"]["serve"]["environment"]["HEADWATER_READ_TOKEN"] == "mine"
    assert config["configs"]["read-token"]["content"] == "mine"
