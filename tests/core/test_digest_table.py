"""The table in which ended runs are remembered."""

import random
import struct

import msgspec
import pytest

from headwater_processors.digest_table import DigestTable
from headwater_processors.runs.archive import Archive
from headwater_processors.runs.state import digest


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_a_dictionary_also_after_a_checkpoint(seed):
    rng, table, wanted = random.Random(seed), DigestTable(), {}
    keys = [0, 2**64 - 1, *(rng.getrandbits(64) for _ in range(3000))]
    for _ in range(2):
        for key in rng.choices(keys, k=2000):
            wanted[key] = rng.uniform(0, 2e9)
            table.put(key, wanted[key])
        table = msgspec.msgpack.decode(msgspec.msgpack.encode(table), type=DigestTable)
    assert [table.get(key) for key in keys] == [wanted.get(key) for key in keys]


def test_a_value_with_the_bytes_of_a_key_is_not_taken_for_it():
    table, (lookalike,) = DigestTable(), struct.unpack("<Q", struct.pack("<d", 2.0))
    table.put(0, 2.0)
    assert table.get(lookalike) is None
    table.put(lookalike, 7.0)
    table.put(0, 2.0)
    assert table.get(lookalike) == 7.0


def test_the_ended_runs_of_an_older_checkpoint_are_kept():
    older = {"marks": {"young": {digest("p\0new"): 20.5}, "old": {digest("p\0old"): 10.5}, "since": 15.0, "size": 0}}
    archive = msgspec.msgpack.decode(msgspec.msgpack.encode(older), type=Archive)
    archive = msgspec.msgpack.decode(msgspec.msgpack.encode(archive), type=Archive)
    assert [archive.ended_at(f"p\0{name}") for name in ("new", "old", "other")] == [20.5, 10.5, None]
    assert (archive.young_marks.size, archive.marks_since) == (1, 15.0)
