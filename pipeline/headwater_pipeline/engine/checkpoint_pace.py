"""When to checkpoint. Outputs never wait for a checkpoint, so a rare one costs only replay after a crash."""

_SHORTEST = 2.0
_IDLE = 30.0
_LONGEST = 120.0
# One partition's checkpoints may take an eighth of a percent of a core, and write half a megabyte a second.
_COST_FACTOR = 800
_BYTES_PER_SECOND = 500_000


class CheckpointPace:
    """Keeps the cost an event flat as state grows, by checkpointing large state less often."""

    def __init__(self, now: float) -> None:
        self.last_at = now
        self._interval = _SHORTEST

    def due(self, now: float, changed: bool, behind: bool = False) -> bool:
        """`changed` is whether anything but the clock has moved.

        While a partition is `behind`, its state is swollen with waiting events, and its time is best spent on them.
        """
        return now - self.last_at >= (self._interval if changed and not behind else max(self._interval, _IDLE))

    def taken(self, now: float, cpu_seconds: float, size: int) -> None:
        self.last_at = now
        self._interval = min(_LONGEST, max(_SHORTEST, cpu_seconds * _COST_FACTOR, size / _BYTES_PER_SECOND))
