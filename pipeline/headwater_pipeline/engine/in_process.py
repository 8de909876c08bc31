"""The stages, wired as the Kafka topics wire them, with one partition each and no I/O."""

from collections.abc import Callable, Collection

import msgspec

from headwater_pipeline.engine.deduplication import Repeats, RepeatsState
from headwater_pipeline.engine.stage import Stage, StageState
from headwater_pipeline.engine.topology import RUNS, STAGES, as_item, takers
from headwater_pipeline.ingest.admission import Admission, stamp
from headwater_processors.processor import Output, Placement
from headwater_schemas.event import Event
from headwater_schemas.rules import Rules
from headwater_schemas.span import Span


class EngineState(msgspec.Struct):
    stages: dict[str, StageState]
    repeats: RepeatsState


class Engine:
    """Call `restore` if there is a checkpoint, then `configure`, before any input."""

    def __init__(self, only: Collection[str] | None = None, on_error: Callable[[str], object] | None = None) -> None:
        self._stages = {spec: Stage(spec, Placement(), only, on_error) for spec in STAGES}
        self._of_events = [stage for spec, stage in self._stages.items() if Event in spec.takes]
        self._of_spans = [stage for spec, stage in self._stages.items() if Span in spec.takes]
        self._repeats = Repeats()

    @property
    def clock(self) -> float:
        return self._stages[RUNS].clock

    def configure(self, rules: Rules, since: float | None) -> None:
        self._admission = Admission(rules)
        for stage in self._stages.values():
            stage.configure(rules, since)

    def offer_events(self, events: list[Event]) -> list[Event]:
        """Returns those that are not repeats, priced."""
        fresh = self._repeats.first_seen(events)
        for event in fresh:
            self._admission.price(event)
        for stage in self._of_events:
            stage.offer(fresh)
        return fresh

    def offer_spans(self, spans: list[Span]) -> None:
        for stage in self._of_spans:
            stage.offer(spans)

    def advance(self, now: float) -> list[Output]:
        """Move every stage's clock. The outputs include the events that were made from spans."""
        outputs: list[Output] = []
        for stage in self._stages.values():
            if own := stage.advance(now):
                outputs += self._pass_on(stage, own, now)
        return outputs

    def finish(self) -> list[Output]:
        return [
            output for stage in self._stages.values() for output in self._pass_on(stage, stage.finish(), self.clock)
        ]

    def drain(self) -> list[Output]:
        """What `configure` has put out."""
        return [output for stage in self._stages.values() for output in self._pass_on(stage, stage.drain(), self.clock)]

    def snapshot(self) -> EngineState:
        return EngineState({spec.name: stage.snapshot() for spec, stage in self._stages.items()}, self._repeats.state())

    def restore(self, state: EngineState) -> None:
        self._repeats = Repeats(state.repeats)
        for spec, stage in self._stages.items():
            if spec.name in state.stages:
                stage.restore(state.stages[spec.name])

    def _pass_on(self, maker: Stage, outputs: list[Output], now: float) -> list[Output]:
        """Offer a stage's outputs to the stages that take them. Returns them, but for repeated events."""
        made: list[Event] = []
        offers: dict[Stage, list[Output]] = {}
        for output in outputs:
            if isinstance(output, Event):
                stamp(output, now)
                made.append(output)
            for spec in takers(maker.spec, type(output)):
                offers.setdefault(self._stages[spec], []).append(as_item(output))
        for stage, items in offers.items():
            stage.offer(items)
        if not made:
            return outputs
        return [*(output for output in outputs if not isinstance(output, Event)), *self.offer_events(made)]
