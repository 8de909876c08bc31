"""How far each source partition has been read, in time. Lag or an outage holds a clock back; nothing else does."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

from headwater_pipeline.engine.outage_grace import OutageGrace, grace_after
from headwater_pipeline.engine.stage import TICK_SECONDS
from headwater_pipeline.kafka.broker.offsets import Offsets, Place
from headwater_pipeline.kafka.broker.outbox import Outbox

_MILLISECOND = 0.001
# After records were lost, agents get this much of the backlog to be heard from again.
_GRACE_AFTER_LOSS = 900.0


@dataclass
class Source:
    """A partition that this intake owns."""

    # The next offset to read, once known.
    position: int | None = None
    clock: float | None = None
    # Since when the consumer has had nothing more to give, though the partition has.
    blocked_since: float | None = None
    _blind_until: float = 0.0
    _last_appended: float = 0.0
    _hold_until: float = 0.0

    def read_to(self, position: int, appended: float | None = None) -> None:
        if position != self.position:
            self.blocked_since = None
        self.position = max(position, self.position or 0)
        if appended is not None and appended >= self._blind_until:
            # More records may follow in the same millisecond.
            self.clock = max(self.clock or 0, appended - _MILLISECOND)

    def caught_up(self, at: float) -> None:
        self.clock, self.blocked_since, self._blind_until = max(self.clock or 0, at), None, 0.0

    def lost_records_before(self, appended: float) -> None:
        self._blind_until = appended + _GRACE_AFTER_LOSS

    def read_records(self, position: int, last: float, times: Iterable[float], now: float) -> None:
        """Like `read_to`. `times` has the append time of each record, and is read only if there may be a gap.

        A gap between old records may be an outage that no worker saw, so the clock skips it and its grace.
        """
        if not (self._hold_until or grace_after(last - (self.clock or 0))):
            self.read_to(position, last)
            return
        reached = None
        for appended in times:
            if 0 < self._hold_until <= appended:
                reached, self._hold_until = self._hold_until, 0.0
            if grace := grace_after(appended - max(self._last_appended, self.clock or 0)):
                self._hold_until = min(now, appended + grace)
            if appended >= self._hold_until:
                reached, self._hold_until = appended, 0.0
            self._last_appended = appended
        self.read_to(position, reached)


@dataclass(frozen=True)
class Probe:
    """Whatever was appended before `at` lies before these offsets."""

    at: float
    ends: dict[Place, int]


class EndProber:
    """Asks the broker for the end offsets, from a thread, since the answer may be long in coming."""

    def __init__(self, offsets: Offsets, outbox: Outbox, places: list[Place], grace: OutageGrace) -> None:
        self._offsets = offsets
        self._outbox, self._grace = outbox, grace
        self.places = places
        self.latest: Probe | None = None
        self.wanted = threading.Event()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            if self.wanted.wait(TICK_SECONDS):
                self.wanted.clear()
                self._probe()
                stop.wait(TICK_SECONDS / 2)

    def _probe(self) -> None:
        # The time is read first. Even after a long pause, the claim is then still true.
        at = self._outbox.broker_time() - _MILLISECOND
        if ends := self._offsets.ends(self.places):
            self._grace.reachable(at)
            self.latest = Probe(at, ends)


def advance_clocks(sources: dict[Place, Source], probe: Probe, ceiling: float) -> dict[Place, float]:
    """Each known clock: the wall clock for a partition that is read to its end, else its last append time."""
    for place, source in sources.items():
        if source.position is not None and place in probe.ends and source.position >= probe.ends[place]:
            source.caught_up(probe.at)
    return {place: min(source.clock, ceiling) for place, source in sources.items() if source.clock is not None}
