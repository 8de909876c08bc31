"""The project stage's part: it gathers the tallies of every partition, counts runs itself, and judges each series."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.evictions import Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.monitors.budgets import add_to_budget, period_of, review_budget
from headwater_processors.monitors.cells import Cells
from headwater_processors.monitors.samples import add_value, labels_of, value_of
from headwater_processors.monitors.series import Series
from headwater_processors.monitors.windows import add_to_window, review_window, window_start
from headwater_processors.processor import Output, Placement
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.record import Record
from headwater_schemas.rules import Rules
from headwater_schemas.rules.monitors import Budget, Monitor
from headwater_schemas.rules.section import matches
from headwater_schemas.run import RunSummary
from headwater_schemas.tally import Cell, Tally

FORMAT = 1
# Groups of one rule in one project, and of all rules and projects in one partition.
MAX_GROUPS = {Monitor: 2_000, Budget: 25_000}
MAX_SERIES = 200_000
# A series is judged no more often than this.
_REST_SECONDS = 1.0
_CAP = "monitored_groups"


class _State(Struct):
    now: float = 0.0
    # Each rule's key, and all of its terms as text.
    terms: dict[str, str] = field(default_factory=dict)
    series: dict[str, Series] = field(default_factory=dict)
    reviews: Deadlines = field(default_factory=Deadlines)
    refused: Evictions = field(default_factory=Evictions)
    book: FindingBook = field(default_factory=FindingBook)


class MonitorProcessor:
    """Tallies and summaries in; `monitor` and `budget` findings out."""

    def __init__(self, placement: Placement) -> None:
        self._owns = placement.owns
        self._state = _State()
        self._rules: dict[str, Monitor | Budget] = {}
        self._of_runs: list[Monitor] = []
        self._groups: Counter[tuple[str, str]] = Counter()
        self._expected: list[Monitor] = []
        self._lateness = 0.0

    def configure(self, rules: Rules, since: float | None) -> None:
        state, self._lateness = self._state, rules.lateness
        every: list[Monitor | Budget] = [*rules.monitors, *rules.budgets]
        self._rules = {rule.key: rule for rule in every}
        self._of_runs = [monitor for monitor in rules.monitors if monitor.of == ("run",)]
        earlier, state.terms = state.terms, {key: repr(rule) for key, rule in self._rules.items()}
        for name, series in list(state.series.items()):
            if series.rule not in self._rules:
                del state.series[name]
                state.reviews.cancel(name)
                why = "Its rule was changed or removed. It may not have recovered."
                state.book.resolve(series.project, series.finding, state.now, why)
            elif earlier[series.rule] != state.terms[series.rule]:
                series.reported_at = 0.0
                state.reviews.set(name, state.now)
        self._groups = Counter((series.rule, series.project) for series in state.series.values())
        # An absence is found even in a project that has never sent anything.
        self._expected = [
            monitor
            for monitor in rules.monitors
            if not monitor.by and "*" not in monitor.project and self._owns(monitor.project, "")
            if monitor.direction < 0 or monitor.no_data in ("warn", "alert")
        ]

    def process(self, items: Sequence[Record]) -> None:
        for item in items if self._rules else ():
            if isinstance(item, Tally):
                self._add(item)
            elif isinstance(item, RunSummary) and self._of_runs:
                self._count_run(item)

    def _count_run(self, run: RunSummary) -> None:
        if run.revision != 1 or run.block or run.outcome == "unfinished":
            return
        # An abandoned run ended too long ago for most windows, so it counts when it is given up.
        at = run.arrived if run.outcome == "abandoned" and not run.historic else min(run.ended_at, run.arrived)
        cells = Cells()
        for monitor in self._of_runs:
            if matches(monitor.project, run.project) and (value := value_of(monitor, run)) is not None:
                add_value(cells, monitor, run.project, labels_of(monitor, run), at, value, run.run_id)
        for tally in cells.take(run.arrived):
            self._add(tally)

    def _add(self, tally: Tally) -> None:
        now, reviews = max(tally.arrived, self._state.now), self._state.reviews
        for cell in tally.cells:
            rule = self._rules.get(cell.rule)
            if rule is None or _is_past(rule, cell, now):
                continue
            name, series = self._series(rule, tally.project, cell.group, now)
            if series is None:
                continue
            if isinstance(rule, Budget):
                add_to_budget(series, rule, cell)
            else:
                add_to_window(series, cell)
            series.fed_at = now
            due = max(now, series.judged_at + _REST_SECONDS)
            if due < reviews.due_at.get(name, math.inf):
                reviews.set(name, due)

    def _series(
        self, rule: Monitor | Budget, project: str, group: tuple[str, ...], now: float
    ) -> tuple[str, Series | None]:
        state, name = self._state, repr((rule.key, project, group))
        if name not in state.series:
            held, most = self._groups[rule.key, project], MAX_GROUPS[type(rule)]
            # The last quarter of the room is for rules that have few groups yet.
            room = MAX_SERIES if held < most / 100 else 0.75 * MAX_SERIES
            if held >= most or len(state.series) >= room:
                state.refused.note(state.book, project, _CAP, most if held >= most else MAX_SERIES, now)
                return name, None
            self._groups[rule.key, project] += 1
            state.series[name] = Series.begin(rule, project, group, now)
            state.reviews.set(name, now)
        return name, state.series[name]

    def tick(self, now: float) -> None:
        state = self._state
        while self._expected:
            monitor = self._expected.pop(0)
            self._series(monitor, monitor.project, (), now)
        if state.reviews.any_due(now):
            for due, name in state.reviews.pop_due(now):
                self._review(name, due, self._lateness)
        if state.refused.any_due(now):
            state.refused.resolve_due(state.book, _CAP, now)
        state.now = now

    def finish(self, now: float) -> None:
        for name in list(self._state.series):
            self._review(name, now, 0.0)

    def _review(self, name: str, due: float, patience: float) -> None:
        state = self._state
        series = state.series[name]
        # It already holds everything that arrived before this tick.
        rule, now = self._rules[series.rule], max(due, series.fed_at)
        series.judged_at = now
        if isinstance(rule, Budget):
            again = review_budget(series, rule, state.book, now)
        else:
            again = review_window(series, rule, state.book, now, patience)
        if again is None:
            del state.series[name]
            state.reviews.cancel(name)
            self._groups[series.rule, series.project] -= 1
            if not self._groups[series.rule, series.project]:
                del self._groups[series.rule, series.project]
        elif again != math.inf:
            state.reviews.set(name, again)

    def drain(self) -> list[Output]:
        return list(self._state.book.drain())

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, _State)


def _is_past(rule: Monitor | Budget, cell: Cell, now: float) -> bool:
    """It is backfill, from before the window or the period."""
    return cell.start < (period_of(rule, now)[0] if isinstance(rule, Budget) else window_start(rule, now))
