"""Grafana itself does not run here. Its queries do, expanded as Grafana and the ClickHouse plugin expand them."""

import json
import re
import subprocess
import sys
import time
from urllib.parse import quote

import pytest
import yaml

from deploy.grafana import generate
from deploy.grafana.panels import chosen
from headwater_pipeline.demo import PROJECT, RULES
from tests.support.monitoring import DEPLOY, Receiver, prometheus, promql
from tests.support.processes import HEADWATER, free_port, running, serving, wait_for

GRAFANA = DEPLOY / "grafana"
BOARDS = [json.loads(path.read_text()) for path in sorted(GRAFANA.glob("dashboards/*.json"))]
[ALERTS] = json.loads((GRAFANA / "provisioning" / "alerting" / "headwater.json").read_text())["groups"]
TARGETS = [target for board in BOARDS for panel in board["panels"] for target in panel["targets"]]
TARGETS += [rule["data"][0]["model"] for rule in ALERTS["rules"]]
CHOICES = [each for board in BOARDS for each in board["templating"]["list"] if each["type"] == "query"]
VALUES = {"project": PROJECT, "agent": "researcher", "metric": "output_tokens", "label": "tenant"}

# In a process of its own, since one process can have only one chDB directory open.
ASK_THE_STORE = """
import json, sys
from headwater_pipeline.store import Store
store = Store.embedded(sys.argv[1])
json.dump({sql: store.query(sql) for sql in json.load(sys.stdin)}, sys.stdout)
store.close()
"""


def expand_sql(sql, values=VALUES):
    end = int(time.time()) + 1
    start, stop = f"toDateTime({end - 6 * 3600})", f"toDateTime({end})"
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 >= {start} AND \1 <= {stop}", sql)
    sql = re.sub(r"\$__timeInterval\((\w+)\)", r"toStartOfInterval(toDateTime(\1), INTERVAL 60 second)", sql)
    sql = re.sub(r"\$\{(\w+):percentencode}", lambda found: quote(values[found[1]], safe=""), sql)
    return sql.replace("$__fromTime", start).replace("$__toTime", stop)


def expand_promql(expression):
    return re.sub(r"\$(\w+)", lambda found: (VALUES | {"__rate_interval": "1m"})[found[1]], expression)


def test_the_files_are_what_the_generator_writes():
    stale = [path.name for path, text in generate.files().items() if path.read_text() != text]
    assert not stale, "run: python -m deploy.grafana.generate"
    assert len(generate.files()) == len(BOARDS) + 1


def test_every_query_names_a_provisioned_data_source():
    sources = yaml.safe_load((GRAFANA / "provisioning" / "datasources" / "headwater.yml").read_text())["datasources"]
    used = {(each["datasource"]["type"], each["datasource"]["uid"]) for each in TARGETS + CHOICES}
    assert used == {(each["type"], each["uid"]) for each in sources}


def test_a_name_stays_text_in_sql(store):
    name = "a+b %41 \\' OR 1 -- é"
    assert store.query(expand_sql(f"SELECT {chosen('agent')} AS name", {"agent": name})) == [{"name": name}]


@pytest.fixture(scope="module")
def demo(kafka, tmp_path_factory):
    """Runs the demo on Kafka until every PromQL query has had an answer. Gives those that had none, and its home."""
    home = tmp_path_factory.mktemp("demo")
    (home / "rules.json").write_text(json.dumps(RULES))
    port = free_port()
    shared = ["--kafka", kafka, "--topic-prefix", "grafana", "--partitions", 1]
    unanswered = {expand_promql(target["expr"]) for target in TARGETS if "expr" in target}
    with (
        Receiver() as chat,
        running(
            [*HEADWATER, "worker", *shared, "--rules", home / "rules.json", "--metrics-port", port],
            {"HEADWATER_WEBHOOK_URL": chat.url},
        ),
        serving(home, *shared, command="demo") as serve,
        prometheus(
            home, {"headwater-worker": f"127.0.0.1:{port}", "headwater-serve": serve.url.removeprefix("http://")}
        ) as url,
    ):
        # The demo's own warnings escalate within seconds. This one lasts.
        call = {"project": PROJECT, "agent": "clerk", "type": "tool_call", "run_id": "r", "status": "ok"}
        calls = [call | {"ts": time.time() - ago, "tool": "search", "args_hash": "same"} for ago in (3, 2, 1)]
        serve.post("/v1/events", json=calls).raise_for_status()
        deadline = time.monotonic() + 240
        while unanswered and time.monotonic() < deadline:
            unanswered = {each for each in unanswered if not promql(url, each)}
            time.sleep(1)
        wait_for(lambda: "_drift" in serve.get("/api/findings").text, what="the drift")
        wait_for(lambda: serve.get("/api/incidents").json()["incidents"], what="an incident")
    return unanswered, home


@pytest.mark.servers
@pytest.mark.timeout(600)
def test_every_promql_query_gets_series(demo):
    assert demo[0] == set()


@pytest.mark.servers
@pytest.mark.timeout(600)
def test_every_sql_query_gets_rows_of_the_shape_that_the_plugin_needs(demo):
    formats = {expand_sql(target["rawSql"]): target["format"] for target in TARGETS if "rawSql" in target}
    choices = {expand_sql(each["query"]): each["name"] for each in CHOICES}
    command = [sys.executable, "-c", ASK_THE_STORE, demo[1] / "clickhouse"]
    done = subprocess.run(command, input=json.dumps([*formats, *choices]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)

    assert [sql for sql, rows in answers.items() if not rows] == []
    for sql, name in choices.items():
        assert {name: VALUES[name]} in answers[sql]
    for sql in (sql for sql, shape in formats.items() if shape == 0):
        times = [row["time"] for row in answers[sql]]
        assert times == sorted(times)
        for column in answers[sql][0].keys() - {"time", "series"}:
            assert any(isinstance(row[column], int | float) for row in answers[sql]), (column, sql)
