"""A backtest against what a pipeline with a running clock sent."""

import json
import random
import time

import pytest

from headwater_pipeline.cli.main import main
from headwater_pipeline.client.server import Server
from headwater_pipeline.engine.in_process import Engine
from headwater_schemas.event import Event
from headwater_schemas.incident import Incident
from headwater_schemas.rules import parse_rules
from tests.support.pages import browse

SECONDS = 3000
RULES = {
    "monitors": [
        {"name": "dear", "of": "llm_call", "measure": "max", "field": "cost_usd", "window": "1m", "above": 0.02}
    ]
}


def traffic(began):
    """The provider fails from 900 s to 1,100 s, two calls are dear, and the service stops at 2,400 s."""
    rng, events = random.Random(0), []
    for second in range(0, 2400, 6):
        own = {"project": "shop", "agent": "writer", "service": "desk", "run_id": str(second)}
        status = "error" if 900 <= second < 1100 else "ok"
        call = {"provider": "openai", "model": "m", "cost_usd": 0.03 if second in (300, 1800) else 0.01}
        call |= {"error_class": "overloaded", "detail": "HTTP 529"} if status == "error" else {}
        events += [
            Event(ts=began + second, type="step", params={"t": 0}, tools=["x"], attempt=0, **own),
            Event(ts=began + second + 1, type="llm_call", status=status, duration_ms=900.0, **call, **own),
            Event(ts=began + second + 2, type="run_end", status=status, **own),
        ]
    quiet = {"type": "triage", "action": "maintenance", "deadline": began + 2000, "project": "shop", "agent": "-"}
    for number, event in enumerate(events := [*events, Event(ts=began + 1700, **quiet)]):
        event.arrived, event.event_id = event.ts + rng.uniform(0, 2), str(number)
    return sorted(events, key=lambda event: event.arrived)


def run_live(events, began):
    engine, outputs, waiting = Engine(), [], events[::-1]
    engine.configure(parse_rules(RULES), began)
    for now in (began + second for second in range(SECONDS)):
        while waiting and waiting[-1].arrived <= now:
            engine.offer_events([waiting.pop()])
        outputs += engine.advance(now)
    return [output for output in outputs if isinstance(output, Incident)]


@pytest.fixture
def backtest(store, monkeypatch, capsys, tmp_path):
    """Stores a live pipeline's events twice, as after a crash, and gives the command, served in small pages."""
    began = time.time() - SECONDS
    events, client = traffic(began), browse(store)
    store.insert_outputs(events + run_live(events, began))
    store.insert_outputs(events)

    def request(self, method, path, params):
        return client.get(path, params={name: value for name, value in params.items() if value} | {"limit": 500})

    def run(rules, *flags):
        (tmp_path / "rules.json").write_text(json.dumps(rules))
        return main(["backtest", "--rules", str(tmp_path / "rules.json"), *flags]), "".join(capsys.readouterr())

    monkeypatch.setattr(Server, "request", request)
    return run


def test_unchanged_rules_give_the_incidents_that_were_sent(backtest):
    found = json.loads(backtest(RULES, "--json")[1])["incidents"]
    sent, again = ([(each[side]["code"], each[side]["cause"]) for each in found] for side in ("sent", "would_send"))
    assert sent == again
    assert [code for code, _ in sent] == ["monitor", "calls_failing", "went_silent"]


def test_other_rules_spare_an_incident_and_the_range_leaves_out_older_ones(backtest):
    assert "would have sent 2 incidents, against 3 sent: 2 in both, 0 added and 1 spared" in backtest({"runs": {}})[1]
    assert "would have sent 1 incident, against 1 sent: 1 in both" in backtest(RULES, "--range", "20m")[1]
    for flags, cause in [(("--range", "a week"), "is not a range"), (("--project", "shp"), "no project is named")]:
        code, text = backtest(RULES, *flags)
        assert (code, cause in text) == (2, True)
