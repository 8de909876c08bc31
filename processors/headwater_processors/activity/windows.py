"""The windows that are filling, and the adding of one observation to them."""

import math
from bisect import bisect_left
from typing import Any, Final

from headwater_processors.activity.state import Run, State, Target, Window
from headwater_processors.processor import Output
from headwater_schemas.activity import DURATION_BUCKETS, Activity, Cell, Counts, Example, Grade, Pulse, Spend

WINDOW_SECONDS: Final = 5.0
# A window with a failure in it is sent sooner.
HURRIED_SECONDS: Final = 1.0
# Past this many rows in one window, or in all, they are sent at once. That keeps a record small, and the state.
MAX_ROWS: Final = 300
MAX_ALL_ROWS: Final = 5000
MAX_EXAMPLES: Final = 8
MAX_WAYS_WRONG: Final = 16
GRADE_SLOT: Final = 10.0
_BUCKETS: Final = DURATION_BUCKETS


def add_point(sums: list[float] | None, weight: float, y: float, x: float) -> list[float]:
    if sums is None:
        return [weight, weight * y, weight * y * y, weight * x, weight * x * x, weight * x * y]
    sums[0] += weight
    sums[1] += weight * y
    sums[2] += weight * y * y
    if x:
        sums[3] += weight * x
        sums[4] += weight * x * x
        sums[5] += weight * x * y
    return sums


def add_duration(counts: Counts, seconds: float) -> None:
    durations = counts.durations
    if durations is None:
        durations = counts.durations = [0] * (len(_BUCKETS) + 1)
    durations[bisect_left(_BUCKETS, seconds)] += 1
    counts.seconds += seconds


class Windows:
    """They end on whole seconds of the stage's clock, so that a file and a live pipeline sum alike."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.outputs: list[Output] = []
        self._rows = sum([each.rows for each in state.windows.values()])
        self._most_rows = max([0, *(each.rows for each in state.windows.values())])

    def is_full(self) -> bool:
        return self._most_rows + len(self._state.touched) >= MAX_ROWS or self._rows >= MAX_ALL_ROWS

    def move_to(self, at: float) -> None:
        """What is added next happened at this time."""
        state = self._state
        if 0.0 < state.close_at < at:
            self.send(state.close_at)
        elif self.is_full():
            self.send(at)
        if not state.close_at:
            state.close_at = math.ceil(at / WINDOW_SECONDS) * WINDOW_SECONDS

    def hurry(self, at: float) -> None:
        self._state.close_at = min(self._state.close_at, math.ceil(at / HURRIED_SECONDS) * HURRIED_SECONDS)

    def send(self, at: float) -> None:
        state = self._state
        for key in state.touched:
            if source := state.sources.get(key):
                pulse, source.is_touched = source.pulse, False
                self.window(source.project, source.environment, False).activity.pulses.append(pulse)
                source.pulse = Pulse(pulse.service, pulse.agent, pulse.heard_at)
        for window in state.windows.values():
            activity = window.activity
            activity.arrived, activity.counts = at, list(window.counts.values())
            activity.spend, activity.grades = list(window.spend.values()), list(window.grades.values())
            self.outputs.append(activity)
        state.windows, state.touched, state.close_at = {}, [], 0.0
        self._rows = self._most_rows = 0

    def window(self, project: str, environment: str, historic: bool) -> Window:
        key = project, environment, historic
        window = self._state.windows.get(key)
        if window is None:
            activity = Activity(project=project, environment=environment, historic=historic, arrived=0.0)
            window = self._state.windows[key] = Window(activity)
        return window

    def counts(self, run: Run, target: Target, blamed: str = "", of_tenant: bool = True) -> Counts:
        kind: Any = target[0]
        cell = Cell(
            kind, run.service, target[1], target[2], target[3], run.version, run.tenant if of_tenant else "", blamed
        )
        window = self._window_of(run)
        counts = window.counts.get(cell)
        if counts is None:
            counts = window.counts[cell] = Counts(cell)
            self._add_row(window)
        counts.last_run, counts.last_user = run.run_id, run.user_id
        return counts

    def note_wrong(self, run: Run, target: Target, counts: Counts, what: str, error: str) -> bool:
        """False if this run has already gone wrong so, at this target."""
        if run.wrong is None:
            run.wrong = {}
        if what not in run.wrong and len(run.wrong) >= MAX_WAYS_WRONG:
            return False
        targets = run.wrong.setdefault(what, [])
        if target in targets:
            return False
        if counts.examples is None:
            counts.examples = []
        if len(counts.examples) < MAX_EXAMPLES:
            counts.examples.append(Example(what, run.run_id, run.user_id, error, not targets))
            self._add_row(self._window_of(run))
        targets.append(target)
        return True

    def add_spend(self, run: Run, usd: float) -> None:
        window, key = self._window_of(run), (run.service, run.tenant, run.user_id)
        spend = window.spend.get(key)
        if spend is None:
            spend = window.spend[key] = Spend(run.service, run.tenant, run.user_id)
            self._add_row(window)
        spend.usd += usd
        spend.squares += usd * (2.0 * run.usd + usd)
        spend.last_run = run.run_id
        if not run.usd:
            spend.runs += 1
        run.usd += usd

    def add_run_cost(self, run: Run) -> None:
        activity = self._window_of(run).activity
        activity.run_usd += run.usd
        activity.run_usd_squares += run.usd * run.usd

    def add_grade(self, run: Run, name: str, score: float, ran_at: float) -> None:
        window = self._window_of(run)
        key = name, run.service, run.agent, run.version, ran_at - ran_at % GRADE_SLOT
        grade = window.grades.get(key)
        if grade is None:
            grade = window.grades[key] = Grade(name, run.service, run.agent, run.version, ran_at)
            self._add_row(window)
        if score * grade.count <= grade.total:
            grade.worst_run = run.run_id
        grade.count += 1
        grade.total += score
        grade.squares += score * score

    def _window_of(self, run: Run) -> Window:
        return self.window(run.project, run.environment, run.historic)

    def _add_row(self, window: Window) -> None:
        window.rows += 1
        self._rows += 1
        self._most_rows = max(self._most_rows, window.rows)
