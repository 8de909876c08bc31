"""A bounded queue of encoded events, and the thread that delivers them in order."""

import contextlib
import math
import queue
import random
import threading
import time
from collections import deque

from headwater.core import lifecycle
from headwater.core.safety import text_of, warn
from headwater.delivery.transports import TooLargeError, Transport

MAX_BATCH_BYTES = 512 * 1024
LINGER_SECONDS = 0.1
MAX_BACKOFF_SECONDS = 2.0
WARN_AFTER_SECONDS = 5.0

_jitter = random.Random()  # Our own, so that a host's seeded sequence is left alone.


class Sender:
    """Callers count what goes in and the thread counts what comes out, so the thread needs no lock.

    That lets a signal handler flush while the code it interrupted is in the middle of `put`.
    """

    def __init__(self, transport: Transport, max_events: int, max_bytes: int) -> None:
        self.max_events, self.max_bytes = max_events, max_bytes
        self.delivered = self.rejected = 0
        self.trouble = ""
        self._transport = transport
        self._lines: deque[bytes] = deque()
        self._events_in = self._bytes_in = self._events_out = self._bytes_out = 0
        self._batch_bytes = MAX_BATCH_BYTES
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stop_at = math.inf
        self._thread = threading.Thread(target=self._work, name="headwater-sender", daemon=True)
        self._thread.start()

    @property
    def queued(self) -> int:
        return self._events_in - self._events_out

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def put(self, line: bytes) -> bool:
        """Queue a line without waiting. False if there is no room."""
        with lifecycle.lock:
            size = self._bytes_in + len(line)
            if size - self._bytes_out > self.max_bytes or self._events_in - self._events_out >= self.max_events:
                return False
            self._bytes_in = size
            self._events_in += 1
            self._lines.append(line)
        return True

    def flush(self, deadline: float) -> bool:
        """Block until what is queued now has left, or until `deadline` on the monotonic clock."""
        target = self._events_in
        if self._events_out < target and self._wake.empty():
            self._wake.put(None)
        while self._events_out < target and self.alive and time.monotonic() < deadline:
            time.sleep(0.002)
        return self._events_out >= target

    def retire(self, seconds: float) -> None:
        """Let the thread end once the queue is empty, or after `seconds`. Does not block."""
        self._stop_at = time.monotonic() + seconds

    def _work(self) -> None:
        while time.monotonic() < self._stop_at and (self._lines or self._stop_at == math.inf):
            self._rest(LINGER_SECONDS)
            while self._lines and time.monotonic() < self._stop_at:
                self._deliver(self._take_batch())
        if self.queued:
            warn("retired", f"{self.queued} events for the previous destination were dropped: {self.trouble}")
        with contextlib.suppress(Exception):
            self._transport.close()

    def _rest(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wake.get(timeout=seconds)

    def _take_batch(self) -> list[bytes]:
        batch = [self._lines.popleft()]
        size = len(batch[0])
        while self._lines and (size := size + len(self._lines[0])) <= self._batch_bytes:
            batch.append(self._lines.popleft())
        return batch

    def _deliver(self, batch: list[bytes]) -> None:
        began, backoff = time.monotonic(), 0.05
        while time.monotonic() < self._stop_at:
            try:
                self._settle(batch, self._transport.send(batch))
            except TooLargeError:
                self._split(batch)
            except Exception as error:
                self.trouble = text_of(error) or type(error).__name__
                if time.monotonic() - began > WARN_AFTER_SECONDS:
                    warn("delivery", f"cannot deliver; {self.queued} events are queued: {self.trouble}")
                if (asked := getattr(error, "retry_after", None)) is not None:
                    time.sleep(asked)  # Unlike our own backoff, a flush may not cut this short.
                else:
                    self._rest(backoff * _jitter.uniform(0.5, 1))
                    backoff = min(backoff * 2, MAX_BACKOFF_SECONDS)
                continue
            return

    def _split(self, batch: list[bytes]) -> None:
        if len(batch) == 1:
            self._settle(batch, ["too large for the receiver"])
        else:
            self._batch_bytes = sum(map(len, batch)) // 2
            self._lines.extendleft(reversed(batch))

    def _settle(self, batch: list[bytes], rejections: list[str]) -> None:
        if rejections:
            self.rejected += len(rejections)
            warn("rejected", f"{self.rejected} events were rejected so far, lately for: {rejections[0][:300]!r}")
        self.trouble = ""
        self.delivered += len(batch) - len(rejections)
        self._bytes_out += sum(map(len, batch))
        self._events_out += len(batch)
