"""The binary formats between stages change nothing: not an event, an output or a stored row."""

import time

import msgspec
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulator import simulate
from headwater_pipeline.engine.deduplication import Repeats, digest_of
from headwater_pipeline.engine.topology import DRIFT, INCIDENTS
from headwater_pipeline.kafka.broker.topics import BY_AGENT, BY_PROJECT, BY_RUN, RESULTS
from headwater_pipeline.kafka.wire.envelope import ARRAY, COLUMNS, MAX_ROWS
from headwater_pipeline.kafka.wire.event_reader import EventReader
from headwater_pipeline.queries.upkeep import list_rejected
from headwater_pipeline.store.writer import Writer
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_EVENT_BYTES
from tests.support.any_event import ANY_EVENT, START
from tests.support.in_memory import InMemory
from tests.support.twins.event_blocks import EventBlock, plan_for

RULES = {
    "defaults": {"lateness": "1s"},
    "checks": [
        {"project": "*", "agent": "*", "capability": "*", "heartbeat": {"every": "1m"}, "streak": {"failures": 1}}
    ],
}
BROKERS_DEFAULT_LIMIT = 1_000_000
TABLES = {"events_stored": "project, agent, event_id", "runs_stored": "project, run_id, revision"}
TABLES |= {"drift_points": "project, run_id"}


def fields_of(event):
    return {name: getattr(event, name) for name in Event.__struct_fields__}


def block_of(events, stamps=None):
    block = EventBlock()
    for stamp, event in zip(stamps or range(len(events)), events, strict=True):
        block.add("s", stamp, digest_of(event), msgspec.structs.astuple(event), plan_for(type(event)))
    return block.block.encode()


def outputs_of(pipeline):
    """A notice's event is left out: it has no id in a block, and what drift makes of it is compared."""
    return [{**each, "event": None} for each in msgspec.to_builtins(pipeline.outputs)]


def stored_rows(store, pipeline):
    pipeline.store_in(store)
    rows = {table: store.query(f"SELECT * FROM {table} ORDER BY {key}") for table, key in TABLES.items()}
    for table in TABLES:
        store.command(f"TRUNCATE TABLE {table.removesuffix('_stored')}_stored")
    return rows


@settings(max_examples=60)
@given(st.lists(ANY_EVENT, min_size=1, max_size=12))
def test_events_come_out_of_a_block_as_they_went_in(sent):
    events = [decode_event(orjson.dumps(each)) for each in sent]
    read, digests = EventReader().unseen(block_of(events), {})
    assert list(map(fields_of, read)) == list(map(fields_of, events))
    assert digests == b"".join(map(digest_of, events))
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(read), type=list[Event]) == [
        Event(**fields_of(e)) for e in events
    ]


def test_a_stamp_that_has_been_seen_is_dropped():
    marks, events = {"s": 2}, [Event(ts=START, agent=str(number), type="step") for number in range(6)]
    read, digests = EventReader().unseen(block_of(events, [2, 3, 4, 3, 4, 5]), marks)
    assert ([each.agent for each in read], len(digests), marks) == (["1", "2", "5"], 24, {"s": 5})


@settings(max_examples=40)
@given(st.lists(st.lists(ANY_EVENT, min_size=3, max_size=10), min_size=2, max_size=4))
def test_the_stages_put_out_the_same_from_either_format(batches):
    def outputs(**options):
        pipeline = InMemory(RULES, START + 40, **options)
        for batch in batches:
            payloads = list(map(orjson.dumps, batch))
            pipeline.take(payloads).wait(0.25).take(payloads, again=True).take(payloads[:2]).wait(2)
        return outputs_of(pipeline.wait(5, 100, 4000, 10))

    assert outputs(compact=True) == outputs(compact=False) == outputs(compact=True, restart=True)


def test_drift_and_its_rows_are_the_same_from_either_format(store):
    events = simulate("terse_prompt", seed=3, runs=140, start=time.time() - 20_000).events
    unended = {"ts": events[-1]["ts"], "agent": "a", "type": "step", "run_id": "open"}
    payloads, now = [*map(orjson.dumps, [*events, unended])], round(time.time())
    compact, plain = (InMemory(RULES, now, each).take(payloads).wait(1, 2, 2, 2) for each in (True, False))
    assert {envelope.format for envelope, value in compact.records[BY_PROJECT] if value} == {"array"}
    assert outputs_of(compact) == outputs_of(plain)
    assert "agent_drift" in {each.get("code") for each in outputs_of(compact)}
    rows = stored_rows(store, compact)
    assert [len(each) for each in rows.values()] == [len(payloads), 141, 140]
    assert rows == stored_rows(store, plain)


@pytest.mark.parametrize("compact", [True, False])
def test_an_outlet_changes_no_record_and_no_stamp(compact):
    events = simulate("terse_prompt", seed=3, runs=60, start=START - 20_000).events
    events.insert(40, {"ts": START, "agent": "a", "type": "change", "what": "deploy", "project": "sim"})
    early, late = (
        InMemory(RULES, START, compact, outlet=each).take(list(map(orjson.dumps, events))).wait(1, 2, 2, 2).records
        for each in (True, False)
    )
    assert sum(len(stamps) for envelope, _ in early[BY_PROJECT] for _, stamps in envelope.stamps) == 61
    assert {topic: decoded(records) for topic, records in early.items()} == {
        topic: decoded(records) for topic, records in late.items()
    }


def decoded(records):
    """A summary that goes out early leaves its defaults out."""
    decode = msgspec.msgpack.Decoder(list[DRIFT.item_type | INCIDENTS.item_type]).decode
    return [(envelope, decode(value) if envelope.format == ARRAY else value) for envelope, value in records]


def test_the_drift_stage_gets_a_tick_once_many_summaries_wait_for_one():
    def ticks_within_a_second(runs):
        ends = [
            orjson.dumps({"ts": START, "agent": "a", "type": "run_end", "run_id": str(each)}) for each in range(runs)
        ]
        pipeline = InMemory(RULES, START + 0.5, True).take(ends).wait(0.6)
        pipeline.records.clear()
        return sum(bool(envelope.clocks) for envelope, _ in pipeline.wait(0.6).records[BY_PROJECT])

    assert (ticks_within_a_second(100), ticks_within_a_second(1200)) == (0, 4)


@settings(max_examples=12)
@given(st.lists(ANY_EVENT, min_size=20, max_size=30))
def test_clickhouse_stores_the_same_rows_from_either_format(session_store, sent):
    payloads, now = [orjson.dumps(each | {"event_id": str(at)}) for at, each in enumerate(sent)], round(time.time())
    stored_rows(session_store, InMemory(RULES, now, True))
    compact, plain = (
        stored_rows(
            session_store, InMemory(RULES, now, each).take(payloads[:9]).wait(1).take(payloads[9:]).wait(2, 4000, 9)
        )
        for each in (True, False)
    )
    assert len(compact["events_stored"]) == len(sent)
    assert compact["events_stored"] == plain["events_stored"]


@pytest.mark.parametrize(("count", "size"), [(2 * MAX_ROWS + 1, 1), (9, MAX_EVENT_BYTES - 200)])
def test_a_block_stays_within_a_record(count, size):
    payload = orjson.dumps({"ts": START, "agent": "a", "type": "error", "detail": "x" * size})
    pipeline = InMemory({}, START, compact=True).take([payload] * count).wait(1)
    for topic in (BY_AGENT, BY_RUN):
        blocks = [value for envelope, value in pipeline.records[topic] if envelope.format == COLUMNS]
        assert max(map(len, blocks)) < BROKERS_DEFAULT_LIMIT
        assert sum(len(EventReader().unseen(block, {})[0]) for block in blocks) == count
    assert pipeline.records[RESULTS]


@pytest.mark.parametrize(
    "damage", [lambda block: block[:-5], lambda block: block.replace(b"String", b"Strong"), bytes.upper]
)
def test_a_block_that_clickhouse_cannot_read_is_set_aside_and_its_neighbours_are_stored(store, damage):
    events = [Event(ts=START, agent="a", type="step", event_id=str(number), arrived=time.time()) for number in range(3)]
    first, second, third = (block_of([event]) for event in events)
    assert Writer(store).try_insert_columns("events_stored", [first, third, damage(second)])
    assert store.query("SELECT event_id FROM events ORDER BY 1") == [{"event_id": "0"}, {"event_id": "2"}]
    assert ["cannot store this block" in row["reason"] for row in list_rejected(store)] == [True]


def test_blocks_are_stored_together_whichever_fields_each_has(store):
    common = {"ts": START, "agent": "a", "type": "step", "arrived": time.time()}
    own = [{"service": "shop"}, {}, {"result_bytes": 7, "flags": ["empty"]}]
    blocks = [block_of([Event(event_id=str(number), **common, **fields)]) for number, fields in enumerate(own)]
    assert Writer(store).try_insert_columns("events_stored", blocks)
    rows = store.query("SELECT service, result_bytes, flags FROM events ORDER BY event_id")
    assert [tuple(row.values()) for row in rows] == [("shop", None, []), ("", None, []), ("", 7, ["empty"])]


@given(st.lists(st.lists(st.integers(0, 3000), max_size=700), max_size=4))
@settings(max_examples=20)
def test_repeats_are_told_as_by_a_set_across_growth_and_restarts(batches):
    repeats, seen = Repeats(), {}
    for batch in [range(0, 3000, 2), *batches]:
        events = [Event(ts=START, agent="a", type="step", event_id=str(each), arrived=START) for each in batch]
        fresh = [each for each in dict.fromkeys(batch) if each not in seen]
        assert [int(each.event_id) for each in repeats.first_seen(events)] == fresh
        seen |= dict.fromkeys(fresh)
        repeats = Repeats(repeats.state())


@pytest.mark.parametrize("compact", [False, True])
def test_what_waits_for_the_next_tick_is_sent_before_a_checkpoint(compact):
    events = [orjson.dumps(each) for each in simulate("steady", 0, 12).events]
    now, steps = time.time() // 1, [0.2] * 40
    sent = [InMemory(RULES, now, compact, restart).take(events).wait(*steps).records for restart in (False, True)]
    stamps = [[each for envelope, _ in records[BY_PROJECT] for each in envelope.stamps] for records in sent]
    plain, restarted = (sorted((source, stamp) for source, given in each for stamp in given) for each in stamps)
    assert plain == restarted
    assert len(plain) >= 12
