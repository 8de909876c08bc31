"""AG-UI requests to events, following each run across requests."""

import re
from collections import OrderedDict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field

import orjson

from headwater_pipeline.ingest.agui.stream import Message, Stream
from headwater_pipeline.ingest.otlp.wire.raw import text
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import DEFAULT_PROJECT, Event
from headwater_schemas.times import parse_time

MAX_RUNS = 10_000
_EVENT_TYPE = re.compile(r"[A-Z][A-Z_]{2,63}")
_SNAKE = re.compile(r"_([a-z])")
_MICROSECOND = 1e-6

# The project, what sort of name follows (run, thread or agent), and that name.
Key = tuple[str, str, str]


@dataclass(frozen=True)
class Sender:
    """What AG-UI's own events do not say."""

    project: str = DEFAULT_PROJECT
    agent: str = "agent"
    run_id: str | None = None
    labels: dict[str, str] = field(default_factory=dict)


@dataclass
class Translation:
    accepted: int = 0
    events: list[Event] = field(default_factory=list)
    bad: list[BadInput] = field(default_factory=list)
    streams: dict[Key, Stream] = field(default_factory=dict)


class Translator:
    """`translate` changes nothing until `commit`, so a request that could not be stored can be sent again."""

    def __init__(self) -> None:
        # Each stream is under its run's key. Other keys hold the id of the thread's or the agent's latest run.
        self._streams: OrderedDict[Key, Stream] = OrderedDict()
        self._latest: OrderedDict[Key, str] = OrderedDict()

    def translate(self, values: Iterable[tuple[int, bytes]], sender: Sender, now: float) -> Translation:
        result = Translation()
        run_id = sender.run_id or self._latest.get((sender.project, "agent", sender.agent))
        for line, raw in values:
            try:
                kind, message = _parse(raw)
                # Without times of their own, events still keep their order.
                given = message.get("timestamp")
                ts = now + result.accepted * _MICROSECOND if given is None else parse_time(given)
                run_id = text(message, "runId") or run_id
                if run_id is None:
                    raise ValueError("its run is not known: send RUN_STARTED first, or add ?run_id=")
            except ValueError as error:
                result.bad.append(BadInput(line, str(error), raw))
                continue
            key = (sender.project, "run", run_id)
            if kind == "RUN_STARTED":
                self._retire(result, key)
                result.streams[key] = self._begin(result, sender, run_id, text(message, "threadId"))
            elif key not in result.streams:
                result.streams[key] = deepcopy(self._streams.get(key)) or _new_stream(sender, run_id, f"{run_id} {now}")
            result.streams[key].take(kind, message, ts)
            result.accepted += 1
        for key in result.streams:
            self._retire(result, key)
        result.events.sort(key=lambda event: event.ts)
        return result

    def commit(self, result: Translation) -> None:
        for key, stream in result.streams.items():
            project, _, run_id = key
            self._streams[key] = stream
            self._streams.move_to_end(key)
            for alias in ((project, "agent", stream.agent), (project, "thread", stream.thread or "")):
                self._latest[alias] = run_id
                self._latest.move_to_end(alias)
        for table in (self._streams, self._latest):
            while len(table) > MAX_RUNS:
                table.popitem(last=False)

    @staticmethod
    def _retire(result: Translation, key: Key) -> None:
        if stream := result.streams.get(key):
            result.events += stream.out
            stream.out = []

    def _begin(self, result: Translation, sender: Sender, run_id: str, thread: str | None) -> Stream:
        """A run that follows an interrupt on its thread carries that run on, under the first one's id."""
        previous = next((other for other in reversed(result.streams.values()) if other.thread == thread), None)
        if previous is None:
            latest = self._latest.get((sender.project, "thread", thread or ""), "")
            previous = self._streams.get((sender.project, "run", latest))
        if thread and previous and previous.interrupts and previous.salt != run_id:
            stream = deepcopy(previous)
            stream.out, stream.salt, stream.sequence = [], run_id, 0
        else:
            stream = _new_stream(sender, run_id, run_id)
        stream.thread = thread
        return stream


def _new_stream(sender: Sender, run_id: str, salt: str) -> Stream:
    return Stream(project=sender.project, agent=sender.agent, run_id=run_id, salt=salt, labels=sender.labels)


def _parse(raw: bytes) -> tuple[str, Message]:
    """Any well-formed type is taken, since the protocol adds new ones. Raises ValueError."""
    try:
        message = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"not JSON: {error}") from None
    if not isinstance(message, dict):
        raise ValueError("not a JSON object")
    kind = (text(message, "type") or "").strip().upper()
    if not _EVENT_TYPE.fullmatch(kind):
        raise ValueError("type must be an AG-UI event type, such as RUN_STARTED")
    # Python's models give snake_case unless they are dumped by alias.
    return kind, {_SNAKE.sub(lambda found: found[1].upper(), key): value for key, value in message.items()}
