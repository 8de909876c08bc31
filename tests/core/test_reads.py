"""On Kafka a detector is sent only the fields that it declares, so it must read no other."""

import msgspec
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulator import simulate
from headwater_pipeline.engine.topology import STAGES
from headwater_processors.processor import Placement, Reads
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules
from tests.support.any_event import ANY_EVENT, START

CHECK = {"project": "*", "agent": "*", "capability": "*", "streak": {"failures": 1}, "delivery": {"within": "5s"}}
RULES = parse_rules({"checks": [CHECK | {"heartbeat": {"every": "1m"}, "expect": {"min": 1, "per": "1m"}}]})
DETECTORS = [(spec, name) for spec in STAGES if Event in spec.takes for name in spec.detectors]
FIELDS = frozenset(Event.__struct_fields__)


def undeclared_reads(detector, sent, skips=()):
    read = set()

    class Watched(Event):
        def __getattribute__(self, name):
            kind = object.__getattribute__(self, "type")
            if name in FIELDS and name not in detector.READS.of(kind):
                read.add((kind, name))
            return object.__getattribute__(self, name)

    events = [decode_event(orjson.dumps(each)) for each in sent if each["type"] not in skips]
    detector.configure(RULES, START)
    for event in sorted(events, key=lambda event: event.ts):
        detector.process([Watched(**msgspec.structs.asdict(event) | {"arrived": event.ts})])
        detector.tick(event.ts)
    detector.tick(max((event.ts for event in events), default=START) + 86_400)
    return read


@pytest.mark.parametrize(("spec", "name"), DETECTORS, ids=[name for _, name in DETECTORS])
@settings(max_examples=25)
@given(st.lists(ANY_EVENT, min_size=20, max_size=40))
def test_a_detector_reads_only_what_it_declares(spec, name, sent):
    traffic = [*sent, *simulate(runs=2, start=START).events]
    assert undeclared_reads(spec.detector(name)(Placement()), traffic, spec.skips) == set()


def test_an_undeclared_read_is_noticed():
    class Nosy:
        READS = Reads("status")
        configure = tick = lambda *_: None

        def process(self, items):
            self.seen = [(event.status, event.model) for event in items]

    assert undeclared_reads(Nosy(), [{"ts": START, "agent": "a", "type": "step"}]) == {("step", "model")}
