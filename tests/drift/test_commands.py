"""`drift` and `compare` against a real server, and the same verdict through Kafka."""

import json
import time

import pytest
from confluent_kafka import Producer

from benchmarks.drift_quality import detect, summarize
from benchmarks.simulator import simulate
from headwater_pipeline.cli.main import main
from headwater_schemas.drift import DRIFT_CODES
from tests.support.cluster import Cluster
from tests.support.processes import serving, wait_for

RUNS = 260


def release():
    return simulate("terse_prompt", 1, RUNS, pace=60, start=time.time() - (RUNS + 40) * 60)


def all_judged(api):
    names = (f"{task_type}/route/success" for task_type in ("ticket", "audit"))
    charts = [api.get("/api/series", params={"project": "sim", "name": name}).json() for name in names]
    return sum(chart.get("runs", 0) for chart in charts) == RUNS


def test_from_a_bad_release_to_its_acceptance(tmp_path, capsys):
    simulation = release()
    root = simulation.faults[0].root
    with serving(tmp_path) as api:

        def command(*arguments):
            code = main([*arguments, "--url", api.url])
            printed = capsys.readouterr()
            return code, printed.out + printed.err

        assert api.post("/v1/events", json=simulation.events).status_code == 202
        wait_for(lambda: all_judged(api) and command("drift")[0] == 1)
        assert command("drift")[1].startswith(f"ALERT  {root}  [critical")
        [finding] = json.loads(command("drift", "--json")[1])["findings"]
        assert f"1. Review {root}'s prompt change" in command("drift", "--next", finding["key"])[1]

        code, text = command("compare")
        assert code == 1
        assert text.startswith("Regression from v1 to v2")
        assert f"{root}'s prompt change" in text.splitlines()[0]
        assert command("compare", "--base", "v2", "--target", "v1")[0] == 0
        assert json.loads(command("compare", "--each", "--json")[1])["comparisons"][0]["suspect"] == root

        for mistake, cause in [
            (("drift", "--project", "smi"), "no project"),
            (("drift", "--range", "7 weeks"), "not a range"),
            (("drift", "--accept", "nothing"), "no finding"),
            (("compare", "--target", "v9"), "no version"),
            (("compare", "--task-type", "tickt"), "no runs"),
        ]:
            code, text = command(*mistake)
            assert (code, cause in text) == (2, True), text

        assert command("drift", "--accept", finding["id"], "--reason", "planned")[0] == 0
        wait_for(lambda: "Nothing is drifting" in command("drift")[1])
        code, text = command("drift", "--range", "1d")
        assert (code, "planned" in text) == (0, True)


@pytest.mark.servers
def test_kafka_with_a_worker_killed_midway_agrees_with_a_file(kafka, tmp_path):
    events = release().events
    [expected] = detect(summarize(events))
    with Cluster(kafka, tmp_path) as cluster:
        api, worker, producer = cluster.serve(), cluster.ready_worker(), Producer({"bootstrap.servers": kafka})

        def send(some):
            for event in some:
                producer.produce(f"{cluster.prefix}.events", json.dumps(event), key=event["event_id"])
            assert producer.flush(30) == 0

        middle = len(events) * 11 // 20
        send(events[:middle])
        wait_for(lambda: api.get("/api/series", params={"project": "sim"}).json().get("series"))
        worker.kill()
        send(events[middle:])
        cluster.ready_worker()
        wait_for(lambda: all_judged(api), 180)
        wait_for(lambda: any(each["severity"] == "alert" for each in cluster.findings(code=DRIFT_CODES)))
        [found] = cluster.findings(code=DRIFT_CODES)
    assert (found["data"]["root"], found["data"]["trigger"]) == (expected.data["root"], expected.data["trigger"])
