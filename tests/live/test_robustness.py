import random
from typing import get_args

import msgspec
import orjson
import pytest

from benchmarks.live_streams import EPOCH, FAULTY, Script, delayed, detect
from headwater_processors.live import LiveProcessor, StallProcessor, processor
from headwater_processors.live.stream import STREAM_TYPES
from headwater_processors.processor import Placement
from headwater_schemas.event import Event, EventType, StreamState
from headwater_schemas.finding import Finding
from headwater_schemas.rules import parse_rules

KINDS = [*get_args(EventType), *sorted(STREAM_TYPES) * 5, *["tokens", "sample"] * 40, *["approval"] * 3]
AMOUNTS = [None, 0, 1, 7, 7, 7, 400, 10**15]
FIELDS = {
    "project": ["default", "default", "p/\0"],
    "agent": ["a", "a", "a", '"b"'],
    "run_id": [None, "r", "r", "-", "\0a"],
    "count": AMOUNTS,
    "total": [None] * 8 + AMOUNTS,
    "tokens_rate": [*AMOUNTS, 5e-324],
    "latency_ms": AMOUNTS,
    "progress": AMOUNTS,
    "confidence": [None, 0, 1],
    "state": [None] * 6 + list(get_args(StreamState)),
    "tool": [None, "x", "y"],
    "id": [None, "1", "2"],
    "decision": [None, "requested", "granted"],
    "status": [None, "ok", "error"],
}


def odd_events(seed, count=300):
    rng, now = random.Random(seed), EPOCH
    steady = {name: rng.choice(values) for name, values in FIELDS.items() if rng.random() < 0.5}
    for _ in range(count):
        now += rng.choices([0, 1e-6, 0.3, 2, 40, 700, 100_000], [10, 5, 60, 20, 4, 1, 0.2])[0]
        ts = now + rng.choices([0, -3, -9000, 9000], [90, 8, seed % 2, seed % 2])[0]
        fields = {name: rng.choice(values) for name, values in FIELDS.items()} | steady
        yield msgspec.convert({"ts": ts, "arrived": now, "type": rng.choice(KINDS), **fields}, Event)


@pytest.mark.parametrize("seed", range(12))
def test_odd_events_never_raise_and_a_restart_changes_nothing(seed):
    events, live = list(odd_events(seed)), seed % 3 > 0
    outputs = detect(events, live=live, after=200_000)
    assert detect(events, live=live, after=200_000, restart_every=7) == outputs
    latest = {each.id: each for each in outputs if isinstance(each, Finding)}
    assert all(each.resolved_at for each in latest.values())
    assert all(orjson.dumps(each.data) for each in latest.values())


def test_a_restart_after_every_event_of_each_fault_changes_nothing():
    script = Script(noise=0.1, gap=1).routine(3)
    for _, _, happen in FAULTY.values():
        happen(script.begin().write(12))
        script.end()
    events = delayed(script.events, 2)
    assert detect(events, live=True, restart_every=1) == detect(events, live=True)


@pytest.mark.parametrize("kind", [LiveProcessor, StallProcessor])
def test_state_stays_small_in_an_endless_stream_and_empties_afterwards(kind, monkeypatch):
    monkeypatch.setattr(processor, "MAX_HELD", 50)
    script = Script().say("start")
    for n in range(1500):
        script.write(0.5).say("tool_start", tool=f"t{n}").say("tool_end", tool=f"u{n}")
        script.say("approval", id=f"a{n}", decision="requested").say("sample", latency_ms=n)
    detector = kind(Placement())
    detector.configure(parse_rules({}), EPOCH)
    detector.process(script.events)
    detector.drain()
    assert len(detector.snapshot()) < 20_000
    for days in (1, 2, 3):
        detector.tick(script.now + days * 86_400)
    detector.drain()
    assert len(detector.snapshot()) < 500
