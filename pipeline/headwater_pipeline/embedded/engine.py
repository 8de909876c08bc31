"""The stages, wired as the Kafka topics wire them, with one partition each and no I/O."""

from collections.abc import Callable, Collection

import msgspec

from headwater_pipeline.pricing import Pricer
from headwater_pipeline.repeats import Repeats, RepeatsState
from headwater_pipeline.stage import CONTROL_TYPES, STAGES, Stage, StageState
from headwater_processors.processor import Output, Placement
from headwater_schemas.event import Event
from headwater_schemas.record import Notice
from headwater_schemas.rules import Rules
from headwater_schemas.run import RunSummary
from headwater_schemas.span import Span


class EngineState(msgspec.Struct):
    stages: dict[str, StageState]
    repeats: RepeatsState


class Engine:
    """Call `restore` if there is a checkpoint, then `configure`, before any input."""

    def __init__(self, only: Collection[str] | None = None, on_error: Callable[[str], object] | None = None) -> None:
        self._stages = [Stage(spec, Placement(), only, on_error) for spec in STAGES]
        self._agents, self._runs, self._drift, self._traces = self._stages
        self._repeats = Repeats()

    @property
    def clock(self) -> float:
        return self._runs.clock

    def configure(self, rules: Rules, since: float | None) -> None:
        self._pricer = Pricer(rules)
        for stage in self._stages:
            stage.configure(rules, since)

    def offer_events(self, events: list[Event]) -> list[Event]:
        """Returns those that are not repeats, priced."""
        fresh = self._repeats.first_seen(events)
        for event in fresh:
            if event.type == "llm_call" and event.cost_usd is None:
                self._pricer.price(event)
        self._agents.offer([event for event in fresh if event.type not in CONTROL_TYPES])
        self._runs.offer(fresh)
        return fresh

    def offer_spans(self, spans: list[Span]) -> None:
        self._traces.offer(spans)

    def advance(self, now: float) -> list[Output]:
        """Move every stage's clock. The outputs include the events that were made from spans."""
        outputs = self._traces.advance(now)
        if outputs:
            made = [output for output in outputs if isinstance(output, Event)]
            for event in made:
                event.arrived = now
            outputs = [output for output in outputs if not isinstance(output, Event)]
            outputs += self.offer_events(made)
        outputs += self._agents.advance(now)
        outputs += self._past_drift(self._runs.advance(now))
        return outputs + self._drift.advance(now)

    def finish(self) -> list[Output]:
        return self._agents.finish() + self._past_drift(self._runs.finish()) + self._drift.finish()

    def drain(self) -> list[Output]:
        """What `configure` has put out."""
        return [output for stage in self._stages for output in stage.drain()]

    def snapshot(self) -> EngineState:
        return EngineState({stage.spec.name: stage.snapshot() for stage in self._stages}, self._repeats.state())

    def restore(self, state: EngineState) -> None:
        self._repeats = Repeats(state.repeats)
        for stage in self._stages:
            if stage.spec.name in state.stages:
                stage.restore(state.stages[stage.spec.name])

    def _past_drift(self, outputs: list[Output]) -> list[Output]:
        if outputs:
            self._drift.offer([output for output in outputs if isinstance(output, RunSummary | Notice)])
        return outputs
