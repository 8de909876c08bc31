"""Turn an event into one line of JSON that fits the server's limits."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import orjson

from headwater.core.labels import RUN_LABELS
from headwater.core.safety import text_of

MAX_EVENT_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_NAME_LENGTH = 256
NAME_FIELDS = frozenset(
    ("agent", "project", "capability", "run_id", "tool", "model", "to_agent", "task_type", "version", *RUN_LABELS)
)

_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY
_MAX_VALUES = 100_000
_CUT_LENGTH = 1024


def encode(event: dict[str, Any]) -> bytes:
    """Return the event's line. None is left out, and what JSON cannot hold goes as text.

    Raises ValueError if the event is too large even with its long values cut.
    """
    for field in NAME_FIELDS.intersection(event):
        name = event[field]
        if name is not None and (type(name) is not str or len(name) > MAX_NAME_LENGTH):
            event[field] = _fit_name(name)
    try:
        line = orjson.dumps(event, default=text_of, option=_OPTIONS)
    except TypeError:
        line = None
    # orjson writes NaN as null. Counting brackets is a cheap upper bound on the depth.
    if line is None or b"null" in line or line.count(b"{") + line.count(b"[") >= MAX_DEPTH:
        line = orjson.dumps(plain({name: value for name, value in event.items() if value is not None}))
    if len(line) >= MAX_EVENT_BYTES:
        line = _shrink(line)
    return line + b"\n"  # The copy also frees the spare room in orjson's buffer.


def plain(value: object) -> Any:
    """A copy made only of what JSON holds, with cycles and excess depth cut."""
    return _Copier().copy(value, ())


class _Copier:
    def __init__(self) -> None:
        self._values_left = _MAX_VALUES  # Shared references can make a small object expand without end.

    def copy(self, value: object, ancestors: tuple[int, ...]) -> Any:
        self._values_left -= 1
        if not isinstance(value, Mapping | list | tuple):
            simple = _simple(value)
            return self.copy(simple, ancestors) if isinstance(simple, dict | list) else simple
        if id(value) in ancestors or len(ancestors) >= MAX_DEPTH - 1 or self._values_left < 0:
            return f"<{type(value).__name__}>"
        path = (*ancestors, id(value))
        if isinstance(value, Mapping):
            return {text_of(key): self.copy(item, path) for key, item in list(value.items())}
        return [self.copy(item, path) for item in value]


def _simple(value: object) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    try:
        return orjson.loads(orjson.dumps(value, default=text_of, option=_OPTIONS))
    except (TypeError, ValueError):
        return text_of(value)


def _fit_name(value: object) -> str:
    name = text_of(_simple(value))
    if len(name) <= MAX_NAME_LENGTH:
        return name
    # The hash keeps two long names with the same beginning apart.
    return f"{name[: MAX_NAME_LENGTH - 17]}~{short_hash(name.encode())}"


def short_hash(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def _shrink(line: bytes) -> bytes:
    """Cut the largest fields until the event fits, and list them in `truncated`."""
    event = orjson.loads(line)
    sizes = {name: len(orjson.dumps(value)) for name, value in event.items()}
    excess = len(line) + _CUT_LENGTH - MAX_EVENT_BYTES
    cut = []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess <= 0 or sizes[name] <= _CUT_LENGTH:
            break
        value = event.pop(name)
        if isinstance(value, str):  # Half of a list or a map would be misread as the whole, so those go.
            event[name] = value[:_CUT_LENGTH]
        excess -= sizes[name] - len(orjson.dumps(event.get(name)))
        cut.append(name)
    line = orjson.dumps({**event, "truncated": cut})
    if len(line) >= MAX_EVENT_BYTES:
        raise ValueError(f"the event is over {MAX_EVENT_BYTES} bytes, even with its long values cut")
    return line
