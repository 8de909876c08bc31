import re
import signal
from itertools import takewhile

import pytest
from msgspec.json import Encoder

from headwater_pipeline.analysis import analyze
from headwater_pipeline.demo import BAD_LINES, PROJECT, RULES, history, live
from headwater_pipeline.engine.in_process import Engine
from headwater_schemas.decoding import decode_lines
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Incident
from headwater_schemas.rules import parse_rules
from tests.support.monitoring import Receiver
from tests.support.processes import free_port, headwater, serving, wait_for

NOW = 1.8e9


def played(seconds, seed):
    return [*history(NOW, 3, seed), *takewhile(lambda event: event.ts < NOW + seconds, live(NOW, seed))]


def test_the_events_are_valid_seeded_and_in_order():
    events = played(400, seed=1)
    assert events == played(400, seed=1) != played(400, seed=2)
    assert decode_lines(Encoder().encode_lines(events))[1] == []
    assert len({event.event_id for event in events}) == len(events)
    assert [event.ts for event in events] == sorted(event.ts for event in events)
    assert [len(each) for each in decode_lines(BAD_LINES)] == [0, 3]


@pytest.mark.parametrize("seed", [1, 2])
def test_the_first_minute_shows_each_fault_and_no_other(seed):
    told = analyze(played(55, seed), parse_rules(RULES)).incidents
    assert sorted((each.latest_cause.kind, each.latest_cause.name) for each in told if not each.resolved_at) == [
        ("agent", "indexer"),
        ("agent", "mailer"),
        ("agent", "researcher"),
        ("agent", "summarizer"),
        ("agent", "translator"),
        ("provider", "google"),
        ("tool", "fetch_page"),
    ]


def test_the_command_prints_incidents_with_links_that_work_and_stops_cleanly(tmp_path):
    with serving(tmp_path, "--hours", "2", command="demo") as demo:
        link = wait_for(lambda: re.search(r"ALERT mailer/.*?(http\S+)", demo.process.output(), re.DOTALL))[1]
        assert "keeps failing" in demo.get(link).text
        with demo.stream("GET", f"/api/live?project={PROJECT}") as watching:
            lines = watching.iter_lines()
            assert "event: snapshot" in lines
            demo.process.send_signal(signal.SIGINT)
            assert demo.process.wait(60) == 0
        assert "Traceback" not in demo.process.output()


def test_it_ends_by_itself_and_leaves_a_real_installation_alone(tmp_path):
    with Receiver() as real:
        settings = dict.fromkeys(("HEADWATER_HEARTBEAT_URL", "HEADWATER_WEBHOOK_URL", "HEADWATER_CLICKHOUSE"), real.url)
        env = settings | {"HEADWATER_HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
        ended = headwater("demo", "--port", free_port(), "--hours", 2, "--seconds", 2, env=env)
    assert (ended.returncode, "Open http://127.0.0.1:" in ended.stdout) == (0, True), ended.stderr
    assert (real.attempts, list(tmp_path.iterdir())) == (0, [])


@pytest.mark.parametrize("seed", [1, 3])
def test_failures_that_a_backfilled_drift_has_shown_page_no_second_time(seed):
    engine, events = Engine(), played(200, seed)
    engine.configure(parse_rules(RULES), NOW)
    for event in events:
        event.arrived = max(event.ts, NOW)
    engine.offer_events(events)
    outputs = [output for second in range(200) for output in engine.advance(NOW + second)]
    [failing] = {
        each.id
        for each in outputs
        if isinstance(each, Finding) and each.code == "runs_failing" and each.data["cause"]["name"] != "help-desk"
    }
    incidents = {each.id: each for each in outputs if isinstance(each, Incident)}.values()
    assert [each.latest_cause.name for each in incidents if failing in each.findings] == ["researcher"]
