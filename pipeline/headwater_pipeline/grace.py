"""After an outage of ours, hold the clock while producers reconnect, so that they do not look silent."""

SHORTEST_OUTAGE = 3.0
# librdkafka waits up to 10 s between attempts to reconnect, and then has a queue to deliver.
LONGEST_GRACE = 20.0


class OutageGrace:
    def __init__(self, last_reachable: float | None = None) -> None:
        self._last_reachable = last_reachable
        self._hold_until = 0.0

    def reachable(self, now: float) -> None:
        """Producers could deliver at this time. A gap between two calls is an outage."""
        gap = 0.0 if self._last_reachable is None else now - self._last_reachable
        if gap > SHORTEST_OUTAGE:
            self._hold_until = max(self._hold_until, now + min(2 * gap, LONGEST_GRACE))
        self._last_reachable = now

    def holding(self, now: float) -> bool:
        return self._last_reachable is None or now < self._hold_until or now - self._last_reachable > SHORTEST_OUTAGE
