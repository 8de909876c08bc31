"""The runs stage's part: it gives each call its run's labels, and adds calls up for a second at a time."""

import math
from collections.abc import Sequence
from typing import ClassVar

from headwater_processors.monitors.checkpointed import LabelledRun, TallyState, Waiting
from headwater_processors.monitors.samples import Labels, add_value, labels_of, value_of
from headwater_processors.processor import Output, Placement, Reads
from headwater_processors.runs.archive import Generations
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.event import LABELS, Event
from headwater_schemas.flags import FLAG_FIELDS
from headwater_schemas.rules import Rules
from headwater_schemas.rules.monitors import NUMBERS, OWN_LABELS, Counted
from headwater_schemas.rules.section import matches

FORMAT = 1
FLUSH_SECONDS = 1.0
# Runs and waiting values in each of the two generations that are remembered.
KEPT = 25_000

_DERIVED = ("tokens", "flag")
_COUNTED_FIELDS = {
    name
    for kind in NUMBERS.keys() - {"run"}
    for name in (*NUMBERS[kind], *OWN_LABELS[kind], *FLAG_FIELDS)
    if name not in _DERIVED
}


class TallyProcessor:
    """Events in; `Tally` out. With no monitor or budget of events, it does nothing."""

    READS: ClassVar[Reads] = Reads("run_id", *LABELS, by_type=dict.fromkeys(NUMBERS.keys() - {"run"}, _COUNTED_FIELDS))

    def __init__(self, placement: Placement) -> None:
        self._state = TallyState()
        self._outputs: list[Output] = []
        self._rules: dict[str, Counted] = {}
        self._by_type: dict[str, list[Counted]] = {}
        self._run_labels: list[str] = []

    def configure(self, rules: Rules, since: float | None) -> None:
        counted = [rule for rule in (*rules.monitors, *rules.budgets) if rule.of != ("run",)]
        self._rules = {rule.key: rule for rule in counted}
        self._by_type = {kind: [rule for rule in counted if kind in rule.of] for kind in NUMBERS.keys() - {"run"}}
        self._run_labels = [name for name in LABELS if any(name in rule.run_labels for rule in counted)]
        if not self._run_labels:
            self._state.runs = Generations()

    def process(self, items: Sequence[Event]) -> None:
        if not self._rules:
            return
        state = self._state
        for event in items:
            run = self._run_of(event) if event.run_id and self._run_labels else None
            for rule in self._by_type.get(event.type, ()):
                if matches(rule.project, event.project) and (value := value_of(rule, event)) is not None:
                    self._count(rule, event, run, min(event.ts, event.arrived), value, labels_of(rule, event))
            if state.flush_at == math.inf and state.cells.filling:
                state.flush_at = event.arrived + FLUSH_SECONDS

    def _run_of(self, event: Event) -> LabelledRun:
        runs, key = self._state.runs, f"{event.project}\0{event.run_id}"
        if runs.size >= KEPT:
            runs.turn_over(event.arrived)
        run = runs.young.get(key)
        if run is None:
            run = runs.young[key] = runs.old.pop(key, LabelledRun())
            # One run that never gives a label must not keep everything for ever.
            del run.waiting[: -KEPT // 10]
            runs.size += 1 + len(run.waiting)
        if any(name not in run.labels for name in self._run_labels):
            given = {name: value for name in self._run_labels if (value := getattr(event, name))}
            if given.keys() - run.labels.keys():
                run.labels, waiting, run.waiting = given | run.labels, run.waiting, []
                for each in waiting:
                    if rule := self._rules.get(each.rule):
                        self._count(rule, event, run, each.at, each.value, dict(each.labels))
        return run

    def _count(
        self, rule: Counted, event: Event, run: LabelledRun | None, at: float, value: float, labels: Labels
    ) -> None:
        if run:
            labels |= {name: (known,) for name, known in run.labels.items() if name in labels and not labels[name]}
        if run is None or all(labels[name] for name in rule.run_labels):
            add_value(self._state.cells, rule, event.project, labels, at, value, event.run_id)
        else:
            run.waiting.append(Waiting(rule.key, at, value, {name: list(each) for name, each in labels.items()}))
            self._state.runs.size += 1

    def tick(self, now: float) -> None:
        if self._state.flush_at <= now:
            self._flush(self._state.flush_at)

    def finish(self, now: float) -> None:
        self._flush(now)

    def _flush(self, at: float) -> None:
        self._outputs += self._state.cells.take(at)
        self._state.flush_at = math.inf

    def drain(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, TallyState)
