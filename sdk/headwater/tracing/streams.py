"""Live events. A stream is one agent in one run, and is open only while output or a tool is awaited."""

import time
from typing import Any, Self

from headwater.core import lifecycle, timers
from headwater.core.position import Position
from headwater.core.safety import harmless
from headwater.delivery import client

COALESCE_SECONDS = 0.25
# A tool that ends sooner than this opens no stream, and thought that ends sooner is not reported.
QUICK_SECONDS = 1.0


class _Stream:
    """What all the work of one agent in one run shares: the first to come starts it and the last finishes it."""

    def __init__(self, position: Position) -> None:
        self.position = position
        self.members: dict[Activity, None] = {}  # In the order of their coming.
        self.is_announced = False
        self.unsent_tokens = 0.0
        self.next_tokens_at = 0.0

    def emit(self, type: str, **fields: Any) -> None:
        if self.is_announced:
            client.emit_at(self.position, type, fields)

    def announce(self) -> None:
        """Send the start, and the tools that were opened while there was a chance that nobody need hear of them."""
        with lifecycle.lock:
            if not self.is_announced:
                self.is_announced = True
                if self.members:
                    self.start()
                for member in list(self.members):
                    if member.tool is not None:
                        self.emit("tool_start", tool=member.tool)

    def send_tokens(self) -> None:
        if count := int(self.unsent_tokens):
            self.unsent_tokens -= count
            self.next_tokens_at = time.monotonic() + COALESCE_SECONDS
            self.emit("tokens", count=count)

    def start(self) -> None:
        self.next_tokens_at = 0.0  # The first token goes out at once, since its time is measured.
        self.emit("start")

    def think_again(self) -> None:
        """What comes next is owed the longer patience given to a first token."""
        self.send_tokens()
        self.emit("finish")
        self.start()


_streams: dict[tuple[str | None, str | None, str], _Stream] = {}


def _key(position: Position) -> tuple[str | None, str | None, str]:
    return position.labels.get("project"), position.run_id, client.agent_at(position)


class Activity:
    """One reason for a stream to be open: expected output or, if `tool` is given, a wait for that tool."""

    def __init__(self, position: Position, tool: str | None = None) -> None:
        self._key, self.tool = _key(position), tool
        self._producing = False
        self._thinking = False
        with lifecycle.lock:
            if self._key not in _streams:
                _streams[self._key] = _Stream(position)
            stream = self._stream = _streams[self._key]
            stream.members[self] = None
            if tool is None:
                stream.announce()
            elif stream.is_announced:
                stream.send_tokens()
                stream.emit("tool_start", tool=tool)
            elif len(stream.members) == 1:
                timers.later(stream, QUICK_SECONDS, stream.announce)

    @harmless
    def tokens(self, count: float = 1) -> None:
        """Count output. However often this is called, about four events a second are sent."""
        with lifecycle.lock:
            if count > 0 and self in self._stream.members:
                self._producing, self._thinking = True, False
                self._stream.unsent_tokens += count
                if time.monotonic() >= self._stream.next_tokens_at:
                    self._stream.send_tokens()

    def think(self) -> None:
        """The model has said that it is at work on something that it does not show. Output takes that back."""
        if not self._thinking:
            self._thinking = True
            timers.later(self, QUICK_SECONDS, self._report_thought)

    def _report_thought(self) -> None:
        stream = self._stream
        with lifecycle.lock:
            if self._thinking and self in stream.members:
                self._producing, self._thinking = False, False
                if not any(other.tool for other in list(stream.members)):
                    stream.think_again()

    @harmless
    def close(self) -> None:
        """Closing twice is harmless."""
        stream = self._stream
        with lifecycle.lock:
            if self not in stream.members or _streams.get(self._key) is not stream:
                return
            del stream.members[self]
            stream.send_tokens()
            if self.tool is not None:
                stream.next_tokens_at = 0.0
                stream.emit("tool_end", tool=self.tool)
            if not stream.members:
                del _streams[self._key]
                timers.cancel(stream)
                stream.emit("finish")
            elif self._producing and not any(other._producing or other.tool for other in list(stream.members)):
                stream.think_again()  # What is left has yet to produce.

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
        if stream and any(member.tool is None for member in list(stream.members)):
            return Activity(position, cause)
    return None


def _finish_all() -> None:
    for stream in list(_streams.values()):
        for member in list(stream.members):
            member.close()


lifecycle.after_fork(_streams.clear)
lifecycle.at_exit(_finish_all)
