"""Timers that cost nothing until one is due."""

import heapq
import math
from collections.abc import Iterator

from msgspec import Struct, field


class Deadlines(Struct):
    """At most one deadline a key. Keep it inside the processor's checkpointed state.

    Moving a deadline later is one dictionary write, so it can follow every event.
    """

    due_at: dict[str, float] = field(default_factory=dict)
    heap: list[tuple[float, str]] = field(default_factory=list)

    def set(self, key: str, at: float) -> None:
        before = self.due_at.get(key)
        self.due_at[key] = at
        if before is None or at < before:
            heapq.heappush(self.heap, (at, key))
            if len(self.heap) > 2 * len(self.due_at) + 1024:
                self.heap[:] = sorted((due, name) for name, due in self.due_at.items())

    def cancel(self, key: str) -> None:
        self.due_at.pop(key, None)

    def any_due(self, now: float) -> bool:
        """A cheap first test for a tick. It may be true when `pop_due` then gives nothing."""
        return bool(self.heap) and self.heap[0][0] <= now

    def next_due(self) -> float:
        """No deadline is earlier than this."""
        return self.heap[0][0] if self.heap else math.inf

    def pop_due(self, now: float) -> Iterator[tuple[float, str]]:
        """Each deadline up to `now`, earliest first, including those that are set meanwhile."""
        while self.heap and self.heap[0][0] <= now:
            at, key = heapq.heappop(self.heap)
            current = self.due_at.get(key)
            if current == at:
                del self.due_at[key]
                yield at, key
            elif current is not None and current > at:
                heapq.heappush(self.heap, (current, key))
