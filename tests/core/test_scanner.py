"""The C code gives what the Python gives, byte for byte, and is safe with any input."""

import json
import random
import sys

import orjson
import pytest
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulator import simulate
from headwater_pipeline.compiled import is_compiled
from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.topics import BY_RUN, EVENTS, REJECTED
from headwater_pipeline.kafka.intake.router import Regrouper
from headwater_pipeline.kafka.wire.envelope import COLUMNS, FROM_TRACES, VERSION, Envelope, partition_of, read_envelope
from headwater_pipeline.kafka.wire.event_reader import EventReader
from headwater_pipeline.kafka.wire.native.layouts import STORED_AS_COLUMNS
from headwater_pipeline.store.block_reader import Reader
from headwater_schemas.drift import DriftPoints
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_PAYLOAD_VALUES
from headwater_schemas.rules import parse_rules
from tests.support.any_event import ANY_EVENT, START
from tests.support.in_memory import TOPICS, InMemory
from tests.support.twins.formats import TwinFormat, format_for

pytestmark = pytest.mark.skipif(not is_compiled(), reason="needs --compiled")

ADMISSION = Admission(parse_rules({"prices": {"models": {"*": {"input": 1, "output": 2}}}}))
NUMBERS = (
    "0 -0 -0.0 1 -1 01 1. .5 +1 1.0 1e0 1E+2 1e-400 1e400 1e 0.1 0.30000000000000004 2.2250738585072011e-308 NaN "
    "999999999999999 1000000000000000 1000000000000001 1000000000000000.1 9007199254740993 18446744073709551617 "
    f"0.{'0' * 70}1 1790000000 1790000000.0000005 1790000000123 1790000000123456789 99999999 7258118400 1.79e9"
)
TIMES = (
    "2026-09-21T14:13:20Z 2026-09-21T14:13:20.5+05:30 2026-09-21T14:13:20.1234567Z 2026-09-21T14:13:20.-00:00 "
    "2028-02-29T23:59:59.999999-23:59 2027-02-29T00:00:00Z 2100-03-01T00:00:00Z 2026-13-01T00:00:00Z "
    "2026-09-21T24:00:00Z 2026-09-21T14:13:60Z 2026-09-21t14:13:20z 2026-09-21T14:13:20 2026-09-21T14:13:20+0530 "
    "1970-01-01T00:00:00Z 1970-01-01T00:00:00+01:00 2026-09-21T14:13:20+24:00 2026-09-2xT14:13:20Z"
)
TEXTS = [
    *(b"", b"ok", b"OK", b"step", b"failed", b"llm_call", b"Auth", b"hw~1", b"None", b"x" * 256, b"x" * 257),
    *(rb"\u0000\/\b\f\n\r\t\"\\", rb"\u00e9\u65E5\ud83d\ude42", rb"\ud83d", rb"\ude42", rb"\ud83d\u0041", rb"\u12"),
    *(rb"\x", b"\\", b"\t", b"\x7f", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe6\x97"),
    *("é".encode() * 256, "é".encode() * 257, "\U0010ffff".encode(), *TIMES.encode().split()),
]
OTHERS = [
    b"null",
    b"nul",
    b"true",
    b"false",
    b"[]",
    b'[ "a" , "\\n" ]',
    b'["a",]',
    b'[,"a"]',
    b"[1]",
    b"{}",
    b'{"a":"]"}',
]
VALUES = [*NUMBERS.encode().split(), *(b'"%s"' % text for text in TEXTS), *OTHERS]
USUAL = {"ts": b"%d" % START, "agent": b'"a"', "type": b'"run_end"', "event_id": b'"e"'}


class Intake:
    def __init__(self, in_c):
        self.sent, self._regrouper = [], Regrouper(self, TOPICS, ADMISSION, format_for(True) if in_c else TwinFormat())

    def send(self, topic, partition, value, headers):
        self.sent.append((topic, partition, read_envelope(headers), value))

    def take(self, payloads, **more):
        appended = (TIMESTAMP_LOG_APPEND_TIME, START * 1000 + 123)
        messages = [
            Message(partition=1, offset=at, value=each, timestamp=appended, **more) for at, each in enumerate(payloads)
        ]
        self._regrouper.take(EVENTS, 1, messages, START + 1)
        self._regrouper.send(EVENTS, {1: START}, 2)
        return self

    def blocks(self, topic=BY_RUN):
        return [value for name, _, envelope, value in self.sent if name == topic and envelope.format == COLUMNS]


def assert_same(payloads, **more):
    in_c, in_python = (Intake(each).take(payloads, **more) for each in (True, False))
    assert in_c.sent == in_python.sent, payloads
    return in_c


def line_of(fields):
    return b"{%s}" % b",".join(b'"%s":%s' % (name.encode(), value) for name, value in fields.items())


def fields_of(events):
    return [{name: getattr(event, name) for name in Event.__struct_fields__} for event in events]


def native():
    from headwater_pipeline.kafka.wire.native import event_reader as native

    return native


@settings(max_examples=80)
@given(st.lists(ANY_EVENT, min_size=1, max_size=8))
def test_any_event_gives_the_same_blocks_however_it_is_written(sent):
    lines = [*map(orjson.dumps, sent), *(json.dumps(each).encode() for each in sent)]
    together = [b"\n".join(lines), b"\r\n".join(lines) + b"\r\n", b"".join(lines), orjson.dumps(sent)]
    assert assert_same([*lines, *together]).blocks()


@pytest.mark.parametrize("field", [*Event.__struct_fields__, "Agent", "unknown"])
def test_awkward_values_are_taken_and_refused_alike(field):
    lines = [line_of(USUAL | {field: value}) for value in VALUES]
    lines += [line_of(USUAL | {field: b"1"})[:-1] + b',"%s":%s}' % (field.encode(), each) for each in (b"null", b"0")]
    assert assert_same(lines).blocks()


def test_usual_events_need_no_decoder():
    def note_decoding(frame, kind, _):
        if kind == "call" and frame.f_code.co_name == "_settle":
            settled.append(frame.f_locals["line"])

    unpriced, settled = line_of(USUAL | {"type": b'"llm_call"'}), []
    events = simulate(runs=5).events
    sys.setprofile(note_decoding)
    try:
        Intake(True).take([*map(orjson.dumps, events), *(json.dumps(each).encode() for each in events), unpriced])
    finally:
        sys.setprofile(None)
    assert settled == [unpriced]


@pytest.mark.parametrize("between", [b"", b" ", b"junk", b"\xef\xbb\xbf" + line_of(USUAL), b'{"ts":\n1}', b"{}"])
def test_a_record_that_the_scanner_gives_up_halfway_loses_and_repeats_nothing(between):
    lines = [line_of(USUAL | {"event_id": b'"%d"' % number}) for number in range(4)]
    (block,) = assert_same([b"\n".join([*lines[:2], between, *lines[2:]])]).blocks()
    ids = [event.event_id for event in EventReader().unseen(block, {})[0]]
    assert [each for each in ids if each != "e"] == list("0123")


def test_the_limits_on_size_hold():
    long, line = line_of(USUAL | {"detail": b'"%s"' % (b"x" * MAX_EVENT_BYTES)}), line_of(USUAL)
    taken = assert_same([long, line + b"\n" + long, line + b"\n1" * MAX_PAYLOAD_VALUES, None])
    assert sum(Reader(block).rows for block in taken.blocks()) == 1
    assert sum(len(value.splitlines()) for topic, _, _, value in taken.sent if topic == REJECTED) == 3


def test_events_from_traces_keep_their_stamps():
    headers = Envelope(VERSION, [("traces/0", [70, 71])]).headers()
    (block,), marks = (
        assert_same([line_of(USUAL) + b"\n" + line_of(USUAL)], key=FROM_TRACES, headers=headers).blocks(),
        {},
    )
    EventReader().unseen(block, marks)
    assert marks == {"traces/0": 71}


def test_owners_are_right_past_the_number_that_is_remembered():
    runs = [f"run-{number}" for number in range(9000)] * 2
    taken = Intake(True).take([line_of(USUAL | {"run_id": orjson.dumps(run)}) for run in runs])
    found = [
        (event.run_id, partition)
        for topic, partition, _, block in taken.sent
        for event in (EventReader().unseen(block, {})[0] if topic == BY_RUN and block else ())
    ]
    assert sorted(found) == sorted((run, partition_of("default", run, 2)) for run in runs)


def damaged(data, rng):
    at = rng.randrange(len(data))
    piece = rng.choice([b"", bytes([rng.randrange(256)]), rng.choice(VALUES), data[rng.randrange(len(data)) :][:9]])
    return data[:at] + piece + data[at + rng.choice([0, 1, 1, len(piece), len(data)]) :]


def test_damaged_lines_are_taken_and_refused_alike():
    rng = random.Random(1)
    rich = line_of(USUAL | {"tools": b'["a", "\\u00e9"]', "relevant": b"true", "detail": '"\\n日🙂"'.encode()})
    lines = [rich] * 20 + [orjson.dumps(each) for each in simulate(runs=2).events]
    taken = sum(len(assert_same([damaged(rng.choice(lines), rng) for _ in range(100)]).blocks()) for _ in range(150))
    assert taken > 150


@settings(max_examples=60)
@given(st.lists(ANY_EVENT, min_size=1, max_size=12), st.integers(-1, 5), st.sampled_from([(), ("event_id",)]))
def test_a_block_is_read_as_python_reads_it(sent, last_seen, unread):
    def read(reader, block):
        marks = {f"{EVENTS}/1": last_seen << 20}
        events, digests = reader(unread).unseen(block, marks)
        return fields_of(events), digests, marks

    for block in Intake(True).take(map(orjson.dumps, sent)).blocks():
        assert read(native().NativeEventReader, block) == read(EventReader, block)
        assert {"ts", "agent", "type", "arrived"} <= set(Reader(block).column_names())


def test_a_damaged_block_gives_events_or_an_error():
    rng, reader, refused = random.Random(2), native().NativeEventReader(), 0
    events = [each | {"tools": ["a"], "params": {"b": 1}, "c": 2} for each in simulate(runs=1).events[:6]]
    (block,) = Intake(True).take(map(orjson.dumps, events)).blocks()
    for _ in range(5000):
        try:
            assert len(reader.unseen(damaged(block, rng), {})[0]) <= len(block)
        except (ValueError, IndexError):
            refused += 1
    assert refused > 1000


def test_records_give_the_same_blocks():
    events = [
        *simulate("two_incidents", runs=30, team="large").events,
        {"ts": START, "agent": "a", "type": "step", "run_id": "o"},
    ]
    outputs = InMemory({}, START, compact=False).take(list(map(orjson.dumps, events))).wait(6, 6, 6).outputs
    for kind in STORED_AS_COLUMNS:
        records = [each for each in outputs if type(each) is kind]
        blocks, twin = format_for(True).table_blocks()[kind], TwinFormat().table_blocks()[kind]
        for record in records:
            blocks.add(record)
            twin.add(record)
        assert records
        assert (blocks.take(), blocks.take()) == (twin.take(), [])


def test_half_a_record_is_never_sent():
    blocks = format_for(True).table_blocks()[DriftPoints]
    with pytest.raises(TypeError, match="expected list"):
        blocks.add(
            DriftPoints(project="p", task_type="", run_id="r", version="", ended_at=1, arrived=1, figures={"a": 1})
        )
    with pytest.raises(ValueError, match="could not be written"):
        blocks.take()
