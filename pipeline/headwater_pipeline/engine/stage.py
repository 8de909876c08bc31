"""A stage: the processors that share a key and a clock. The same class runs on Faust, embedded and on files."""

import logging
import math
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from headwater_pipeline.engine.arrival_buffer import Held
from headwater_pipeline.engine.topology import StageSpec
from headwater_processors.processor import Output, Placement, Processor
from headwater_schemas.rules import Rules

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
# The heartbeat URL is called only while every clock is this close to the wall clock.
HEALTHY_CLOCK_DELAY = 30.0
# While one source lags, the others' items wait. Past this many, the oldest go ahead of the clock.
MAX_HELD = 200_000
# If a detector raises, it loses at most the rest of one such slice.
_SLICE = 256


class StageState(msgspec.Struct):
    clock: float
    held: bytes
    detectors: dict[str, bytes]


class Stage:
    """Holds items until the clock passes them, so that detectors see one order of arrival.

    With `on_error`, a detector that raises is reported there and the stage goes on. Without, it raises.
    """

    def __init__(
        self,
        spec: StageSpec,
        placement: Placement,
        only: Collection[str] | None = None,
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        self.spec = spec
        self.clock = 0.0
        self._held = Held()
        self._on_error = on_error
        self._detectors: dict[str, Processor[Any]] = {
            name: spec.detector(name)(placement) for name in spec.detectors if only is None or name in only
        }

    def configure(self, rules: Rules, since: float | None) -> None:
        for detector in self._detectors.values():
            detector.configure(rules, since)

    def offer(self, items: list[Any]) -> None:
        self._held.add(items, self.spec.skips)

    def advance(self, now: float) -> list[Output]:
        """Everything that arrived up to `now` has been offered: process it, and fire the timers."""
        overflow = self._held.count // 2 if self._held.count > MAX_HELD else 0
        if now <= self.clock and not overflow:
            return []
        if overflow:
            everything = self._held.take(math.inf)
            self._held.add(everything[overflow:])
            self._process(everything[:overflow])
        if self._held.count:
            self._process(self._held.take(now))
        if now <= self.clock:
            return self.drain()
        self.clock = now
        for name, detector in self._detectors.items():
            try:
                detector.tick(now)
            except Exception as error:
                self._failed(name, error)
        return self.drain()

    def finish(self) -> list[Output]:
        """No more input will come."""
        self._process(self._held.take(math.inf))
        for detector in self._detectors.values():
            detector.finish(self.clock)
        return self.drain()

    def drain(self) -> list[Output]:
        outputs: list[Output] = []
        for detector in self._detectors.values():
            outputs += detector.drain()
        return outputs

    def snapshot(self) -> StageState:
        detectors = {name: detector.snapshot() for name, detector in self._detectors.items()}
        return StageState(self.clock, msgspec.msgpack.encode(self._held.items()), detectors)

    def restore(self, state: StageState) -> None:
        """A detector that is newer than the checkpoint starts empty."""
        self.clock = state.clock
        self._held.add(msgspec.msgpack.decode(state.held, type=list[self.spec.item_type]))  # type: ignore[name-defined]
        for name, detector in self._detectors.items():
            if name in state.detectors:
                detector.restore(state.detectors[name])

    def _process(self, due: list[Any]) -> None:
        due.reverse()
        while due:
            # Taken out, so that they are freed while they are still in the CPU's cache.
            items = due[: -_SLICE - 1 : -1]
            del due[-_SLICE:]
            for name, detector in self._detectors.items():
                try:
                    detector.process(items)
                except Exception as error:
                    self._failed(name, error)

    def _failed(self, name: str, error: Exception) -> None:
        if self._on_error is None:
            raise error
        log.error("The %s detector failed; the others go on", name, exc_info=error)
        self._on_error(name)
