"""Bytes to events. Nothing here raises for bad input: it comes back as a `BadInput` beside its neighbours."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from headwater_schemas.event import NOT_ARRIVED, PULSE_TYPES, Event
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_NESTING, MAX_PAYLOAD_VALUES
from headwater_schemas.normalizing import check_event, normalize
from headwater_schemas.splitting import is_document, split_document, split_lines, to_utf8
from headwater_schemas.times import LATEST, from_epoch


class BadInput(NamedTuple):
    line: int
    reason: str
    raw: bytes


Decoded = tuple[list[Event], list[BadInput]]
TOO_MANY_VALUES = f"more than {MAX_PAYLOAD_VALUES} events in one body or record: send smaller batches"


class _StrictEvent(Event, kw_only=True, forbid_unknown_fields=True, gc=False):
    """What careful producers send, decoded in one call. Anything else goes to `normalize`."""

    ts: Annotated[datetime, Meta(tz=True)] | float  # type: ignore[assignment]
    deadline: None = None
    extra: None = None
    arrived: Annotated[float, Meta(ge=0, le=0)] = NOT_ARRIVED


_STRICT = msgspec.json.Decoder(_StrictEvent)
_NOT_STRICT = (ValueError, RecursionError)


def decode_event(raw: bytes) -> Event:
    """One JSON object as an event. Raises ValueError with the reason."""
    if len(raw) > MAX_EVENT_BYTES:
        raise ValueError(f"{len(raw)} bytes is over the limit of {MAX_EVENT_BYTES} for one event")
    try:
        return _settle(_STRICT.decode(raw))
    except _NOT_STRICT:
        return normalize(_parse(raw))


def decode_lines(data: bytes, first_line: int = 1) -> Decoded:
    """JSON Lines in UTF-8."""
    if len(data) <= MAX_EVENT_BYTES:
        try:
            return [_settle(event) for event in _STRICT.decode_lines(data)], []
        except _NOT_STRICT:
            pass
    return decode_values(split_lines(data, first_line))


def decode_payload(data: bytes) -> Decoded:
    """A Kafka record or an HTTP body: one event, a JSON array or JSON Lines."""
    if not data.startswith(b'{"'):
        data = to_utf8(data)
        if is_document(data):
            return _decode_limited(split_document(data), data)
    return decode_lines(data) if len(data) <= MAX_EVENT_BYTES else _decode_limited(split_lines(data), data)


def decode_values(values: Iterable[tuple[int, bytes]]) -> Decoded:
    events, bad = [], []
    for line, raw in values:
        try:
            events.append(decode_event(raw))
        except ValueError as error:
            bad.append(BadInput(line, str(error), raw))
    return events, bad


def _decode_limited(values: Iterable[tuple[int, bytes]], payload: bytes) -> Decoded:
    taken = list(islice(values, MAX_PAYLOAD_VALUES + 1))
    return decode_values(taken) if len(taken) <= MAX_PAYLOAD_VALUES else ([], [BadInput(1, TOO_MANY_VALUES, payload)])


def _settle(event: Any) -> Event:
    ts = event.ts
    if type(ts) is float:
        event.ts = from_epoch(ts)
    else:
        event.ts = ts = ts.timestamp()
        if not 0 <= ts < LATEST:
            raise ValueError("ts is out of range")
    if event.error_class or event.params or event.score or (event.capability is None and event.type in PULSE_TYPES):
        check_event(event)
    return event  # type: ignore[no-any-return]


def _parse(raw: bytes) -> object:
    try:
        return msgspec.json.decode(raw)
    except RecursionError:
        raise ValueError(f"nested more than {MAX_NESTING} deep") from None
    except UnicodeDecodeError:
        raise ValueError("not UTF-8 text: save the file as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
