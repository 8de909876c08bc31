"""A stage partition and its checkpoints, with Kafka replaced by lists, so that any failure can be placed exactly."""

import asyncio
import json
import random
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater_pipeline.engine.outage_grace import OutageGrace
from headwater_pipeline.engine.stage import Stage
from headwater_pipeline.engine.topology import AGENTS
from headwater_pipeline.kafka.broker.topics import BY_AGENT, BY_PROJECT, EVENTS, FINDINGS, RESULTS, Topic
from headwater_pipeline.kafka.intake.watermarks import Probe, Source, advance_clocks
from headwater_pipeline.kafka.stages.checkpoints import CHUNK_BYTES, CheckpointTable
from headwater_pipeline.kafka.stages.ownership import Owned, Wiring
from headwater_pipeline.kafka.stages.partition import Detecting
from headwater_pipeline.kafka.stages.publisher import Publisher
from headwater_pipeline.kafka.wire.envelope import VERSION, Envelope, NewerFormatError, partition_of, read_envelope
from headwater_pipeline.kafka.wire.lines import Batch
from headwater_processors.processor import Placement
from headwater_schemas.rules import parse_rules

START = 1802260800.0
TOPICS = {name: Topic(name, 1, "first") for name in (BY_AGENT, BY_PROJECT, "evidence", EVENTS, FINDINGS, RESULTS)}
CHECK = {"agent": "a", "capability": "c", "streak": {"failures": 1}, "heartbeat": {"every": "8s"}}


class Changelog(list):
    def write(self, key, value):
        self.append((key, value))

    def recovered(self):
        return {key: value for key, value in dict(self).items() if value is not None}

    def table(self):
        return CheckpointTable(self.recovered(), 0, self.write, nothing)


async def nothing(*_):
    pass


def test_a_checkpoint_cut_off_at_any_write_leaves_the_old_or_the_new():
    changelog, rng = Changelog(), random.Random(1)
    old, new = rng.randbytes(3 * CHUNK_BYTES), rng.randbytes(5 * CHUNK_BYTES + 1)
    table = changelog.table()
    asyncio.run(table.save(10, old))
    written = len(changelog)
    asyncio.run(table.save(20, new))
    loaded = [Changelog(changelog[:cut]).table().load() for cut in range(written, len(changelog) + 1)]
    assert loaded == [old] * 7 + [new] * 5
    assert len(changelog.recovered()) == 7


def test_a_worker_that_lost_its_partition_cannot_hide_its_successors_checkpoint():
    changelog = Changelog()
    paused = changelog.table()
    asyncio.run(paused.save(10, b"first"))
    successor = changelog.table()
    successor.load()
    asyncio.run(successor.save(50, b"successor"))
    asyncio.run(paused.save(11, b"stale"))
    assert changelog.table().load() == b"successor"


class World:
    """One input partition, its changelog and the findings topic, across any number of owners."""

    def __init__(self, records):
        self.records, self.changelog, self.findings, self.first = records, Changelog(), [], 0
        self.position = 0

    def send(self, topic, partition, value, headers, key=None):
        if topic == FINDINGS:
            self.findings.append((read_envelope(headers).stamps[0][1][0], value))

    async def bounds(self):
        return self.first, self.position

    def known_end(self):
        return 0

    async def seek(self, offset):
        self.sought = offset

    commit = staticmethod(nothing)

    def owner(self, check=CHECK):
        work = Detecting(Stage(AGENTS, Placement(), only=["liveness"]))
        wiring = Wiring("agents", 0, work, Publisher(self, TOPICS, AGENTS, 0), self.changelog.table(), self, nothing)
        return Owned(wiring, SimpleNamespace(rules=parse_rules({"checks": [check]}), since=START))

    async def feed(self, owned, offsets):
        for offset in offsets:
            self.position = max(self.position, offset + 1)
            await owned.receive(offset, *self.records[offset])

    def outputs(self):
        """One output a stamp: a replay may repeat it, but never differ."""
        assert len(set(self.findings)) == len(dict(self.findings))
        return dict(self.findings)


def failure_records(count):
    """A failure and a tick a second, then a silence. Each also repeats the event before it, as intake may."""
    line = {"agent": "a", "capability": "c", "type": "failed"}
    for second in range(count):
        stamps = [stamp for stamp in (second - 1, second) if 0 <= stamp < count - 20]
        lines = [json.dumps(line | {"ts": START + stamp, "arrived": START + stamp}) for stamp in stamps]
        yield Envelope(VERSION, [("s", stamps)] if stamps else [], {0: START + second}, 1), "\n".join(lines).encode()


RECORDS = list(failure_records(50))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 49), st.integers(0, 49)), max_size=4))
def test_crashes_anywhere_change_no_output(lives):
    async def run(lives):
        world = World(RECORDS)
        for checkpoint_at, dies_at in [*lives, (0, 50)]:
            owned = world.owner()
            await world.feed(owned, range(min(checkpoint_at, dies_at)))
            if owned.ready:
                await owned.checkpoint()
            await world.feed(owned, range(dies_at))
        return world.outputs()

    undisturbed = asyncio.run(run([]))
    assert asyncio.run(run(lives)) == undisturbed
    assert max(json.loads(value)["data"].get("count", 0) for value in undisturbed.values()) == 30


def test_new_rules_wait_until_the_replay_is_over():
    async def run():
        world = World(RECORDS)
        await world.feed(world.owner(), range(25))
        before, successor = world.outputs(), world.owner({"agent": "a", "capability": "c"})
        for offset in range(30):
            await successor.maintain()
            await world.feed(successor, [offset])
        return before, world.outputs()

    before, after = asyncio.run(run())
    assert before.items() < after.items()
    assert json.loads(after[max(after)])["resolved_at"]


def test_a_gap_is_read_again_unless_kafka_has_deleted_it():
    async def run(first):
        world = World(RECORDS)
        world.first, owned = first, world.owner()
        await world.feed(owned, [0, 1, 5, 6])
        return owned.partition.progress.next_offset, getattr(world, "sought", None)

    assert asyncio.run(run(first=0)) == (2, 2)
    assert asyncio.run(run(first=5)) == (7, None)


def test_a_clock_follows_append_times_under_lag_and_the_wall_once_caught_up():
    behind, idle, unread = Source(), Source(), Source()
    behind.read_to(5, START)
    idle.read_to(0)
    sources = {("t", 0): behind, ("t", 1): idle, ("t", 2): unread}
    probe = Probe(START + 600, {("t", 0): 9, ("t", 1): 0, ("t", 2): 3})
    assert advance_clocks(sources, probe, START + 600) == {("t", 0): START - 0.001, ("t", 1): START + 600}


def test_the_clock_stands_through_an_outage_and_its_grace():
    grace, ceilings = OutageGrace(START), []
    for second in [1, *range(121, 143)]:
        grace.reachable(START + second)
        ceilings.append(grace.ceiling - START)
    assert ceilings == [1] * 21 + [141, 142]


def clocks_through(times, now=START + 9999):
    """The clock after each record of a backlog, from the first record's time."""
    source, clocks = Source(), []
    for position, second in enumerate(times, 1):
        source.read_records(position, START + second, [START + second], now)
        clocks.append(source.clock and round(source.clock - START))
    return clocks


def test_the_clock_skips_an_outage_in_a_backlog_and_its_grace():
    clocks = clocks_through([*range(30), *range(150, 175)])
    assert clocks == [None] * 20 + [*range(20, 30)] + [29] * 20 + [*range(170, 175)]


def test_a_backlog_of_rare_records_still_moves_the_clock():
    assert clocks_through([0, 60, 120, 180]) == [None, 20, 80, 140]


def test_a_gap_never_holds_the_clock_past_the_present():
    assert clocks_through([0, 1, 2, 3], now=START + 2) == [None, None, 2, 3]


def test_a_batch_never_holds_stamps_that_fall():
    sent = []
    batch = Batch(SimpleNamespace(send=lambda *record, headers: sent.append((record[2], headers))), "t", 0)
    for stamp in (1, 2, 1, 2, 3):
        batch.add("traces", stamp, b"%d" % stamp)
    batch.send({}, 0)
    assert [(value, read_envelope(headers).stamps) for value, headers in sent] == [
        (b"1\n2\n3", [("traces", [1, 2, 3])])
    ]


def test_keys_keep_their_owners_in_every_release():
    assert [partition_of("default", name, 12) for name in ("writer", "critic", "run-1", "")] == [1, 5, 6, 7]


def test_a_record_from_a_newer_release_stops_the_worker():
    with pytest.raises(NewerFormatError, match="upgrade"):
        read_envelope(Envelope(VERSION + 1).headers())
