"""Events back to what a producer would send."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_EVENT_BYTES
from headwater_schemas.normalizing import as_text
from headwater_schemas.times import SMALLEST_EPOCH, iso

_ENCODER = msgspec.json.Encoder()


def encode_event(event: Event) -> bytes:
    """One line of JSON, without its line end, that decodes to the same event. The event has not arrived yet."""
    if event.extra is None and event.ts >= SMALLEST_EPOCH:
        return _ENCODER.encode(event)
    fields = msgspec.to_builtins(event)
    if event.ts < SMALLEST_EPOCH:
        fields["ts"] = iso(event.ts)
    extra = fields.pop("extra", {})
    if len(line := _ENCODER.encode(extra | fields)) <= MAX_EVENT_BYTES:
        return line
    return _ENCODER.encode({name: _as_it_came(name, text) for name, text in extra.items()} | fields)


def _as_it_came(name: str, text: str) -> object:
    """An unknown list or object is kept as its JSON, which would grow by being quoted."""
    if text.startswith(("[", "{")) and name.strip().lower() not in Event.__struct_fields__:
        with suppress(ValueError, RecursionError):
            if as_text(value := msgspec.json.decode(text)) == text:
                return value
    return text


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
