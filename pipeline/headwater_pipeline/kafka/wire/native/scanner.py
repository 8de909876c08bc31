"""Intake in C: from a record's JSON straight to the blocks of its owners. Import this only if `is_compiled`.

The scanner takes a line by itself when every field is known, has its type and is in range. It has no say in what is
refused: any other line goes to the decoder, and comes back as that wrote it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, get_args

import msgspec
from confluent_kafka import Message
from msgspec import inspect
from xxhash import xxh3_64_digest

from headwater_pipeline.engine.topology import AGENTS, RUNS, fields_read
from headwater_pipeline.ingest.admission import Admission
from headwater_pipeline.kafka.broker.outbox import Outbox
from headwater_pipeline.kafka.broker.topics import Topic
from headwater_pipeline.kafka.wire.envelope import FROM_TRACES, RECORD_BYTES
from headwater_pipeline.kafka.wire.event_reader import EMPTY
from headwater_pipeline.kafka.wire.native import _native
from headwater_pipeline.kafka.wire.native.layouts import layout_of, send_block
from headwater_pipeline.kafka.wire.oversize import fitted
from headwater_schemas.decoding import decode_event
from headwater_schemas.event import DEFAULT_PROJECT, OUR_ID_PREFIX, PULSE_TYPES, Event, EventType
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_PAYLOAD_VALUES
from headwater_schemas.times import LATEST, SMALLEST_EPOCH

# The decoder tidies these, or does not take them from a producer as they are.
_DECODERS_OWN = frozenset({"error_class", "params", "tasks", "deadline", "extra", "arrived"})
_encode = msgspec.json.Encoder().encode


class _Field(NamedTuple):
    name: str
    kind: str
    # A number's range, or that of a text's length.
    least: float
    most: float
    choices: tuple[str, ...]
    is_truth: bool
    needs_decoder: bool


def _describe(name: str, column: str, kind: inspect.Type) -> _Field:
    field = _Field(name, column, 0, math.inf, (), isinstance(kind, inspect.BoolType), name in _DECODERS_OWN)
    match kind:
        case inspect.UnionType(types=[given, inspect.NoneType()]):
            return _describe(name, column, given)
        # Whether any other score is allowed depends on the event's type.
        case inspect.FloatType() if name == "score":
            return field._replace(most=1)
        case inspect.IntType(ge=least, le=most) | inspect.FloatType(ge=least, le=most):
            return field._replace(least=least or 0, most=most or math.inf)
        case inspect.StrType(min_length=least, max_length=most):
            return field._replace(least=least or 0, most=most or math.inf)
        case inspect.LiteralType(values=values):
            return field._replace(choices=get_args(EventType) if name == "type" else tuple(map(str, values)))
    return field


def _fields() -> tuple[_Field, ...]:
    described, layout = inspect.type_info(Event), layout_of(Event)
    assert isinstance(described, inspect.StructType)
    return tuple(_describe(each.name, layout[each.name], each.type) for each in described.fields)


def _needs(kind: str) -> tuple[str, ...]:
    """Without these, an event has to be refused or priced."""
    if kind in PULSE_TYPES:
        return ("capability",)
    return {"llm_call": ("cost_usd",), "score": ("name", "score", "run_id")}.get(kind, ())


def _settle(admission: Admission, room: int, line: bytes) -> bytes | None:
    try:
        event = decode_event(line)
    except ValueError:
        return None
    admission.price(event)
    return fitted(event, _encode, room)


class ScanningRouter:
    def __init__(self, outbox: Outbox, topics: dict[str, Topic]) -> None:
        by_agent, by_run = topics[AGENTS.topic], topics[RUNS.topic]
        senders: list[Callable[[bytes, dict[int, float], int], None]] = [
            partial(send_block, outbox, topic.name, partition)
            for topic in (by_agent, by_run)
            for partition in range(by_run.partitions)
        ]
        fields = _fields()
        self._senders = senders
        # An event may join a block that is all but full.
        self._room = min(by_agent.room, by_run.room) - RECORD_BYTES
        self._scanner = _native.Scanner(
            fields=fields,
            types=tuple((_needs(kind), tuple(fields_read(AGENTS, kind))) for kind in get_args(EventType)),
            empty_names=tuple(EMPTY + field.name for field in fields if field.kind == "TextLists"),
            partitions=by_run.partitions,
            send=lambda number, block: senders[number](block, {}, 0),
            hash=xxh3_64_digest,
            default_project=DEFAULT_PROJECT,
            our_id_prefix=OUR_ID_PREFIX,
            from_traces=FROM_TRACES,
            record_bytes=RECORD_BYTES,
            max_event_bytes=MAX_EVENT_BYTES,
            max_values=MAX_PAYLOAD_VALUES,
            smallest_epoch=SMALLEST_EPOCH,
            latest=LATEST,
        )

    def scan(
        self, source: str, partition: int, messages: list[Message], start: int, now: float, admission: Admission
    ) -> tuple[int, int, int]:
        return self._scanner.take(messages, start, source, partition, now, partial(_settle, admission, self._room))

    def add(self, source: str, stamp: int, event: Event) -> None:
        self._scanner.add(source, stamp, fitted(event, _encode, self._room))

    def send(self, clocks: dict[int, float], sources: int) -> None:
        for number, send in enumerate(self._senders):
            send(self._scanner.block(number), clocks, sources)
