"""Live events. A stream is one agent in one run, and is open only while output or a tool is awaited."""

import time
from typing import Any, Self

from headwater.core import lifecycle
from headwater.core.position import Position
from headwater.core.safety import harmless
from headwater.delivery import client

COALESCE_SECONDS = 0.25


class _Stream:
    """What all the work of one agent in one run shares: the first to come starts it and the last finishes it."""

    def __init__(self, position: Position) -> None:
        self.position = position
        self.members: set[Activity] = set()
        self.unsent_tokens = 0.0
        self.next_tokens_at = 0.0

    def emit(self, type: str, **fields: Any) -> None:
        client.emit_at(self.position, type, fields)

    def send_tokens(self) -> None:
        if count := int(self.unsent_tokens):
            self.unsent_tokens -= count
            self.next_tokens_at = time.monotonic() + COALESCE_SECONDS
            self.emit("tokens", count=count)

    def start(self) -> None:
        self.next_tokens_at = 0.0  # The first token goes out at once, since its time is measured.
        self.emit("start")


_streams: dict[tuple[str | None, str | None, str], _Stream] = {}


def _key(position: Position) -> tuple[str | None, str | None, str]:
    return position.labels.get("project"), position.run_id, client.agent_at(position)


class Activity:
    """One reason for a stream to be open: expected output or, if `tool` is given, a wait for that tool."""

    def __init__(self, position: Position, tool: str | None = None) -> None:
        self._key, self._tool = _key(position), tool
        self._producing = False
        with lifecycle.lock:
            if self._key not in _streams:
                _streams[self._key] = _Stream(position)
                _streams[self._key].start()
            self._stream = _streams[self._key]
            self._stream.members.add(self)
            if tool is not None:
                self._stream.send_tokens()
                self._stream.emit("tool_start", tool=tool)

    @harmless
    def tokens(self, count: float = 1) -> None:
        """Count output. However often this is called, about four events a second are sent."""
        with lifecycle.lock:
            if count > 0 and self in self._stream.members:
                self._producing = True
                self._stream.unsent_tokens += count
                if time.monotonic() >= self._stream.next_tokens_at:
                    self._stream.send_tokens()

    @harmless
    def close(self) -> None:
        """Closing twice is harmless."""
        stream = self._stream
        with lifecycle.lock:
            if self not in stream.members or _streams.get(self._key) is not stream:
                return
            stream.members.remove(self)
            stream.send_tokens()
            if self._tool is not None:
                stream.next_tokens_at = 0.0
                stream.emit("tool_end", tool=self._tool)
            if not stream.members:
                del _streams[self._key]
                stream.emit("finish")
            elif self._producing and not any(other._producing or other._tool for other in list(stream.members)):
                # What is left has yet to produce, and is owed the longer patience given to a first token.
                stream.emit("finish")
                stream.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


def excuse_silence(position: Position, cause: str) -> Activity | None:
    """Mark a wait, but only if the stream is open and expects output. A closed stream cannot stall."""
    with lifecycle.lock:
        stream = _streams.get(_key(position))
        if stream and any(member._tool is None for member in list(stream.members)):
            return Activity(position, cause)
    return None


def _finish_all() -> None:
    for stream in list(_streams.values()):
        for member in list(stream.members):
            member.close()


lifecycle.after_fork(_streams.clear)
lifecycle.at_exit(_finish_all)
