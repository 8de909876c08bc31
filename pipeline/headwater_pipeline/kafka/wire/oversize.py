"""The last line of defence: an item that is too large for its topic is cut, since a refused record stops a process."""

import logging
from collections.abc import Callable
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from headwater_pipeline.metrics.pipeline import OUTPUTS_CUT
from headwater_schemas.limits import MAX_NAME_LENGTH
from headwater_schemas.record import Rejected
from headwater_schemas.run import RunSummary

log = logging.getLogger(__name__)

Item = TypeVar("Item", bound=msgspec.Struct)
# Names stay whole, and so do the keys and ids that are made of several.
_WHOLE_TEXT = 16 * MAX_NAME_LENGTH


def fitted(item: Item, encode: Callable[[Item], bytes], room: int) -> bytes:
    """The item, encoded in at most `room` bytes. Its longest texts and collections lose their ends first."""
    encoded = encode(item)
    if len(encoded) <= room:
        return encoded
    # A rejected input gives its true size, so whoever reads it can tell.
    if not isinstance(item, Rejected):
        OUTPUTS_CUT.inc()
        log.warning("A %s of %d bytes was cut to fit a Kafka record", type(item).__name__, len(encoded))
    length = room
    while len(encoded) > room and length:
        length = length * 2 // 3
        encoded = encode(item := _cut(item, length))
    return encoded


def _cut(value: Any, length: int) -> Any:
    if isinstance(value, str):
        return value[: max(length, _WHOLE_TEXT)]
    if isinstance(value, list):
        return [_cut(each, length) for each in value[:length]]
    if isinstance(value, dict):
        return {_cut(name, length): _cut(each, length) for name, each in islice(value.items(), length)}
    if isinstance(value, RunSummary) and (len(value.graph) > length or length < _WHOLE_TEXT):
        # These refer to each other by position, so they go together.
        value = replace(value, graph=[], parallel=[], critical_path=[], truncated=True)
    if isinstance(value, msgspec.Struct):
        return replace(value, **{name: _cut(each, length) for name, each in asdict(value).items()})
    return value
