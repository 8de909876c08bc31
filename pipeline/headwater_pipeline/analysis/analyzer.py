"""Every detector over events that are already there. The clock is event time, and nothing is stored."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

from headwater_pipeline.analysis.external_sort import Sorter
from headwater_pipeline.analysis.totals import Totals
from headwater_pipeline.engine.in_process import Engine
from headwater_pipeline.engine.stage import TICK_SECONDS, Stage
from headwater_pipeline.engine.topology import TRACES, with_needs
from headwater_pipeline.ingest.admission import stamp
from headwater_processors.paging import Announcement
from headwater_processors.processor import Output, Placement
from headwater_schemas.activity import Activity
from headwater_schemas.event import Event
from headwater_schemas.finding import Finding, most_severe_first
from headwater_schemas.incident import Incident
from headwater_schemas.record import AlignmentRequest, Record
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.span import Span

_MICROSECOND = 1e-6

Item = TypeVar("Item", Event, Span)
Align = Callable[[list[AlignmentRequest]], list[Event]]


@dataclass(frozen=True)
class Analysis:
    # Every finding that opened, resolved or not, most severe first.
    findings: list[Finding]
    totals: dict[str, Any]
    # Events after `now`, which were left out.
    ignored: int
    # What a live pipeline would have sent, in that order.
    incidents: list[Incident] = field(default_factory=list)


def analyze(
    events: Iterable[Event],
    rules: Rules | None = None,
    now: float | None = None,
    only: Collection[str] | None = None,
    on_record: Callable[[Record], object] | None = None,
    align: Align | None = None,
) -> Analysis:
    """Events may come in any order. The clock stops at `now`, else at the last event."""
    analyzer = Analyzer(rules or parse_rules({}), only, on_record, align)
    analyzer.add_events(events)
    return analyzer.run(now)


class Analyzer:
    """`analyze` in steps, for several inputs: add events and spans, then `run` once."""

    def __init__(
        self,
        rules: Rules,
        only: Collection[str] | None = None,
        on_record: Callable[[Record], object] | None = None,
        align: Align | None = None,
    ) -> None:
        self._rules, self._on_record, self._align = rules, on_record, align
        self._events = Sorter(Event, attrgetter("ts"))
        self._spans = Sorter(Span, attrgetter("ended_at"))
        self._engine = Engine(None if only is None else with_needs(only))
        self._engine.configure(rules, None)
        self._findings: dict[str, Finding] = {}
        self._incidents: dict[str, Incident] = {}
        self._totals = Totals()

    def add_events(self, events: Iterable[Event]) -> None:
        self._events.extend(events)

    def add_spans(self, spans: Iterable[Span]) -> None:
        self._spans.extend(spans)

    def run(self, now: float | None = None, progress: Callable[[int], object] | None = None) -> Analysis:
        self._convert_spans()
        ignored = 0

        def until_now() -> Iterator[Event]:
            nonlocal ignored
            for event in self._events.sorted():
                if now is None or event.ts <= now:
                    stamp(event, event.ts)
                    yield event
                else:
                    ignored += 1

        for batch, clock in ticked(until_now(), now, self._rules.lateness):
            if batch:
                self._totals.add(self._engine.offer_events(batch))
                if progress:
                    progress(len(batch))
            if outputs := self._engine.advance(clock):
                self._collect(outputs)
        if self._engine.clock:
            self._collect(self._engine.finish())
            # Alignment answers to what the first pass released.
            if self._align:
                self._collect(self._engine.finish())
        return Analysis(
            most_severe_first(self._findings.values()), self._totals.as_json(), ignored, [*self._incidents.values()]
        )

    def _convert_spans(self) -> None:
        """Spans become events first, so that those are judged at their own times too."""

        def arrivals() -> Iterator[Span]:
            for span in self._spans.sorted():
                span.arrived = span.ended_at
                yield span

        stage = Stage(TRACES, Placement())
        stage.configure(self._rules, None)
        for batch, clock in ticked(arrivals(), None, self._rules.lateness):
            stage.offer(batch)
            self._collect(stage.advance(clock))
        self._collect(stage.finish())

    def _collect(self, outputs: list[Output]) -> None:
        for output in outputs:
            if isinstance(output, Finding):
                self._findings[output.id] = output
            elif isinstance(output, Event):
                self._events.extend([output])
            elif isinstance(output, Incident):
                self._incidents[output.id] = output
            elif self._on_record and not isinstance(output, Activity | Announcement):
                self._on_record(output)
        if self._align and (requests := [output for output in outputs if isinstance(output, AlignmentRequest)]):
            answers = self._align(requests)
            for answer in answers:
                stamp(answer, self._engine.clock)
            self._engine.offer_events(answers)


def ticked(items: Iterator[Item], end: float | None, lateness: float) -> Iterator[tuple[list[Item], float]]:
    """Sorted items in batches, each with the time to which the clock then moves."""
    # In a gap, each stage in turn gets its lateness, so that a verdict is not dated by the next event.
    steps = [TICK_SECONDS + 1.1 * turn * lateness for turn in range(4)]
    batch: list[Item] = []

    def up_to(clock: float) -> Iterator[tuple[list[Item], float]]:
        pending = batch
        for step in steps if batch else ():
            if batch[-1].arrived + step >= clock:
                break
            yield pending, batch[-1].arrived + step
            pending = []
        yield pending, clock

    for item in items:
        if batch and item.arrived >= batch[0].arrived + TICK_SECONDS:
            yield from up_to(item.arrived - _MICROSECOND)
            batch = []
        elif not batch:
            yield [], item.arrived - _MICROSECOND
        batch.append(item)
    if batch or end is not None:
        yield from up_to(batch[-1].arrived if end is None else end)
