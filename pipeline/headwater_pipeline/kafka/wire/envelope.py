"""The header on every record between stages."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

HEADER = "headwater"
VERSION = 3
# A stamp is the offset of the record that an item came from, shifted to make room for its index there.
STAMP_BITS = 20
# The key of records in the events topic that the traces stage wrote. Intake keeps their stamps.
FROM_TRACES = b"headwater-traces"
# The key of a record whose one event was within the limit as it came, and has grown by being encoded again.
GROWN = b"headwater-grown"
# What a record's value is: JSON Lines; a block of `columns`, which holds its own stamps; or a MessagePack array.
LINES, COLUMNS, ARRAY = "lines", "columns", "array"
# Under a broker's default limit, since a topic that was there before us may have it.
RECORD_BYTES = 512 * 1024
# In a block of columns, as `native/c/block.h` has it.
MAX_ROWS = 4096


class Envelope(msgspec.Struct, omit_defaults=True):
    v: int
    # For each stretch of items: the partition that it came from, and a stamp an item. A source's stamps only rise.
    stamps: list[tuple[str, list[int]]] = msgspec.field(default_factory=list)
    # The tick: these source partitions have sent all that arrived up to these times. There are `sources` in all.
    clocks: dict[int, float] = msgspec.field(default_factory=dict)
    sources: int = 0
    # For the sink: where the rows go.
    table: str | None = None
    format: str = LINES

    def headers(self) -> list[tuple[str, str | bytes | None]]:
        return [(HEADER, msgspec.json.encode(self))]


class NewerFormatError(Exception):
    pass


_DECODER = msgspec.json.Decoder(Envelope)


def read_envelope(headers: Iterable[tuple[str, Any]] | Mapping[str, Any] | None) -> Envelope | None:
    """None for a record that is not ours. Raises NewerFormatError."""
    try:
        envelope = _DECODER.decode(dict(headers or ()).get(HEADER) or b"")
    except ValueError:
        return None
    if envelope.v > VERSION:
        raise NewerFormatError(f"a record is in format {envelope.v}, from a newer Headwater: upgrade this one")
    return envelope


def partition_of(project: str, name: str, partitions: int) -> int:
    """The owner of a key. Checkpoints depend on this function, so it never changes."""
    return xxh3_64_intdigest(f"{project}\0{name}".encode()) % partitions
