"""The process-wide producer: `init`, `emit`, `flush` and `stats`."""

import itertools
import multiprocessing
import os
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from headwater.core import lifecycle, timers
from headwater.core.labels import hashed
from headwater.core.position import Position, current, new_id
from headwater.core.safety import harmless, report_failure, text_of, warn
from headwater.core.settings import Settings, load_settings, program_name
from headwater.delivery.encoding import encode
from headwater.delivery.sender import Sender
from headwater.delivery.transports import open_transport


class _Producer:
    """Everything that a forked child must not share with its parent."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings
        self.sender: Sender | None = None
        self.retired: list[Sender] = []
        self.cannot_send = ""
        self.dropped = self.lost_at_last_flush = 0
        self.exiting = False
        self.id_prefix, self.numbers = new_id(10), itertools.count()

    def configure(self, new: Settings) -> None:
        with lifecycle.lock:
            old, self.settings, self.cannot_send = self.settings, new, ""
            if self.sender and old and old.destination != new.destination:
                self.sender.retire(new.exit_timeout)
                self.retired = [sender for sender in (*self.retired, self.sender) if sender.alive]
                self.sender, self.dropped, self.lost_at_last_flush = None, 0, 0
            elif self.sender:
                self.sender.max_events, self.sender.max_bytes = new.max_queue_events, new.max_queue_bytes

    def start(self) -> Sender | None:
        with lifecycle.lock:
            if self.sender is None and not self.cannot_send:
                now = settings()
                try:
                    if now.destination is None:
                        raise ValueError("call headwater.init(), or set HEADWATER_KAFKA, _URL or _FILE")
                    self.sender = Sender(open_transport(now.destination), now.max_queue_events, now.max_queue_bytes)
                except Exception as error:
                    self.cannot_send = f"there is no usable destination: {text_of(error)}"
                else:
                    lifecycle.watch_for_exit(_flush_in_time)
            return self.sender

    def drop(self, cause: str) -> None:
        with lifecycle.lock:
            self.dropped += 1
        warn("dropped", f"events are being dropped ({self.dropped} so far): {cause}")


_producer = _Producer()
muted = False  # Set during a replay, which is not the application at work.


@harmless
def init(
    *,
    kafka: str | None = None,
    url: str | None = None,
    file: str | os.PathLike[str] | None = None,
    token: str | None = None,
    kafka_config: Mapping[str, Any] | None = None,
    project: str | None = None,
    agent: str | None = None,
    task_type: str | None = None,
    version: str | None = None,
    service: str | None = None,
    environment: str | None = None,
    tenant: str | None = None,
    hash_user_ids: bool | str | None = None,
    content: bool | None = None,
    max_queue_events: int | None = None,
    max_queue_bytes: int | None = None,
    exit_timeout: float | None = None,
) -> None:
    """Choose where events go. What is left out comes from `HEADWATER_*` variables.

    Waits for no connection and raises nothing: a bad setting is logged. A second call replaces the first.
    """
    chosen = load_settings(locals())
    _producer.configure(chosen)
    _bequest()["headwater"] = chosen
    if chosen.destination and not _producer.start():
        warn("init", _producer.cannot_send)


def _bequest() -> dict[str, Any]:
    """What multiprocessing copies to its children, also to spawned ones, which never saw the call to `init`."""
    return getattr(multiprocessing.current_process(), "_config", {})


def settings() -> Settings:
    if _producer.settings is None:
        _producer.settings = _bequest().get("headwater") or load_settings({})
    return _producer.settings


def agent_at(position: Position) -> str:
    return position.agent or settings().agent or program_name()


def emit(type: str, **fields: Any) -> None:
    """Queue one event, with the time, an id, and the current run and agent unless they are given.

    Never blocks or raises. An event that cannot be queued is dropped, counted and logged.
    """
    emit_at(current(), type, fields)


def emit_at(position: Position, type: str, fields: dict[str, Any]) -> None:
    """`emit` for callers that know their position better than the current context does."""
    if muted:
        return
    producer = _producer
    try:
        sender = producer.sender or producer.start()
        if sender is None:
            producer.drop(producer.cannot_send)
            return
        event = _filled(position, type, fields)
        if "event_id" not in event:
            event["event_id"] = f"{producer.id_prefix}-{next(producer.numbers)}"
        if not sender.put(encode(event)):
            producer.drop(f"the queue is full. {sender.trouble}".strip())
        elif producer.exiting:
            _flush_at_exit()
    except Exception as error:
        producer.drop(text_of(error))


def _filled(position: Position, type: str, fields: dict[str, Any]) -> dict[str, Any]:
    now = settings()
    event: dict[str, Any] = {"ts": datetime.now(UTC), "type": type}
    if type == "score":  # Whoever grades a run has labels of their own, which must not become that run's.
        event["project"] = position.labels.get("project") or now.labels.get("project")
        event["run_id"] = None if fields.get("session_id") else position.run_id
    else:
        event |= now.labels
        event |= position.labels
        if fields.get("run_id") in (None, position.run_id):
            event |= position.run_labels
        else:  # The current span and labels belong to another run.
            event.pop("parent_id", None)
        if "agent" not in event:
            event["agent"] = agent_at(position)
    for name, value in fields.items():
        if value is not None:
            event[name] = value
    if now.user_id_key is not None and "user_id" in event:
        event["user_id"] = hashed(text_of(event["user_id"]), now.user_id_key)
    return event


def flush(timeout: float | None = 5.0) -> bool:
    """Block until the events emitted so far are delivered, for at most `timeout` seconds (None: no limit).

    False if time ran out, or if any event was dropped or rejected since the last flush.
    """
    producer = _producer
    try:
        timers.run_due()
        emptied = _drain(float("inf") if timeout is None else timeout)
    except Exception as error:
        report_failure("flush", error)
        return False
    lost_before = producer.lost_at_last_flush
    producer.lost_at_last_flush = producer.dropped + (producer.sender.rejected if producer.sender else 0)
    return emptied and producer.lost_at_last_flush == lost_before


def _drain(timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    emptied = _producer.sender is None or _producer.sender.flush(deadline)
    for sender in _producer.retired:
        sender.flush(deadline)
    return emptied


def stats() -> dict[str, int]:
    """How many of this process's events are `queued`, and were `delivered`, `rejected` or `dropped`."""
    counts = {name: getattr(_producer.sender, name, 0) for name in ("queued", "delivered", "rejected")}
    return {**counts, "dropped": _producer.dropped}


def _flush_in_time() -> bool:
    return _drain(settings().exit_timeout)


def _flush_at_exit() -> None:
    if _producer.sender is None:
        return
    # Exit handlers that run after this one may still emit. Their events are flushed at once, while that works.
    _producer.exiting = _flush_in_time()
    counts = stats()
    if counts["queued"] or counts["dropped"]:
        lost = f"{counts['queued']} events undelivered and {counts['dropped']} dropped"
        warn("exit", f"exiting with {lost}. {_producer.sender.trouble}".strip())


@harmless
def prepare_for_exit() -> None:
    """Watch for SIGTERM now, in case the first event comes from a thread, which cannot."""
    if settings().destination:
        lifecycle.watch_for_exit(_flush_in_time)


def _start_afresh() -> None:
    global _producer
    _producer = _Producer(_producer.settings)


lifecycle.after_fork(_start_afresh)
lifecycle.at_exit(_flush_at_exit)
