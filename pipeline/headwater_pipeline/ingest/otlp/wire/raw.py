"""A span or log record as it was sent, and careful ways to read values of any type out of it."""

from typing import Any, Literal, NamedTuple

import orjson

from headwater_schemas.limits import MAX_NAME_LENGTH, MAX_NUMBER

Attributes = dict[str, Any]
Signal = Literal["traces", "logs"]

MAX_REQUEST_SPANS = 100_000
# Not a float: compiled code would convert what it is compared with, and JSON allows a time of any size.
EARLIEST_NS = 10**17


class TooLarge(ValueError):
    def __init__(self) -> None:
        super().__init__(
            f"more than {MAX_REQUEST_SPANS} spans, or a million attributes, in one request: send smaller batches"
        )


class RawSpan(NamedTuple):
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    flags: int
    failed: bool
    message: str
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    links: list[tuple[str, str]]


class RawLog(NamedTuple):
    trace_id: str
    span_id: str
    name: str
    time_ns: int
    body: Any
    attributes: Attributes
    # Records have no id, so a repeat is known by this hash of the whole.
    digest: str


class Unreadable(NamedTuple):
    reason: str
    raw: bytes


class Batch(NamedTuple):
    """The spans or log records of one instrumentation scope."""

    resource: Attributes
    scope: str
    items: list[RawSpan | RawLog | Unreadable]


def text(attributes: Attributes, *keys: str) -> str | None:
    """The first of these that holds a name, cut to a name's length."""
    for key in keys:
        if key in attributes:
            value = attributes[key]
            if type(value) is str:
                if value:
                    return value[:MAX_NAME_LENGTH]
            elif type(value) is int:
                return str(value)
    return None


def amount(attributes: Attributes, *keys: str) -> float | None:
    """The first of these that holds a sane number, as a number or as digits. Aliases are never added up."""
    for key in keys:
        if key in attributes:
            try:
                value = float(attributes[key])
            except (TypeError, ValueError, OverflowError):
                continue
            if 0 <= value <= MAX_NUMBER:
                return value
    return None


def count(attributes: Attributes, *keys: str) -> int | None:
    for key in keys:
        if key in attributes and (value := attributes[key]) is not None:
            if type(value) is int and 0 <= value <= MAX_NUMBER:
                return value
            if (number := amount(attributes, key)) is not None:
                return int(number)
    return None


def first(attributes: Attributes, *keys: str) -> Any:
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def parsed(value: Any) -> Any:
    """Structured values come either as such or as JSON text. Anything else is returned as it is."""
    return json_or_text(value) if type(value) is str and value.startswith(("{", "[")) else value


def json_or_text(value: str) -> Any:
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return value


def as_object(value: Any) -> Attributes:
    if type(value) is str:
        value = parsed(value)
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    if type(value) is str:
        value = parsed(value)
    return value if type(value) is list else []
