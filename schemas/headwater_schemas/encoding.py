"""Events back to what a producer would send."""

from collections.abc import Iterable, Iterator

import msgspec

from headwater_schemas.event import Event
from headwater_schemas.times import SMALLEST_EPOCH, iso

_ENCODER = msgspec.json.Encoder()


def encode_event(event: Event) -> bytes:
    """One line of JSON, without its line end, that decodes to the same event. The event has not arrived yet."""
    if event.extra is None and event.ts >= SMALLEST_EPOCH:
        return _ENCODER.encode(event)
    fields = msgspec.to_builtins(event)
    if event.ts < SMALLEST_EPOCH:
        fields["ts"] = iso(event.ts)
    return _ENCODER.encode(fields.pop("extra", {}) | fields)


def joined_lines(lines: Iterable[bytes], size: int) -> Iterator[bytes]:
    """JSON Lines in blocks of at most `size` bytes. A longer line gets a block of its own."""
    block: list[bytes] = []
    used = 0
    for line in lines:
        if block and used + len(line) >= size:
            yield b"\n".join(block)
            block, used = [], 0
        block.append(line)
        used += len(line) + 1
    if block:
        yield b"\n".join(block)
