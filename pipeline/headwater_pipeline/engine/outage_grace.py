"""After an outage of ours, hold the clock while producers reconnect, so that they do not look silent."""

SHORTEST_OUTAGE = 3.0
# librdkafka waits up to 10 s between attempts to reconnect, and then has a queue to deliver.
LONGEST_GRACE = 20.0


def grace_after(gap: float) -> float:
    """How long producers get to reconnect, after they could not deliver for `gap` seconds."""
    return min(2 * gap, LONGEST_GRACE) if gap > SHORTEST_OUTAGE else 0.0


class OutageGrace:
    def __init__(self, last_reachable: float) -> None:
        self._last_reachable = last_reachable
        self._hold_until = 0.0
        # No clock may pass this: by then, everything that producers wanted to send could have been sent.
        self.ceiling = last_reachable

    def reachable(self, now: float) -> None:
        """Producers could deliver at this time. A gap between two calls is an outage, and twice it the grace."""
        self._hold_until = max(self._hold_until, now + grace_after(now - self._last_reachable))
        self._last_reachable = now
        if now >= self._hold_until:
            self.ceiling = now
