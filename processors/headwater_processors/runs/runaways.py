"""`runaway_run`: a run that has grown far past the largest of its kind, told while it can still be stopped."""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from headwater_processors.runs.labels import finding_labels
from headwater_processors.runs.sizes import GROWTH, MEASURES, size_of
from headwater_schemas.drift import format_value
from headwater_schemas.finding import Severity
from headwater_schemas.run import RunProgress, RunSize, RunSummary

MIN_RUNS = 20
# The largest of a few runs says little of the largest to come: the factor is this much higher, over their number.
_DOUBT = 200.0
# Peaks are remembered for one to two of these.
_MEMORY_SECONDS = 14 * 86400.0


def progress_of(summary: RunSummary, arrived: float) -> RunProgress:
    calls = {name: each.llm_calls + each.tool_calls or each.turns for name, each in summary.agents.items()}
    return RunProgress(
        project=summary.project,
        run_id=summary.run_id,
        arrived=arrived,
        agent=summary.agent,
        busiest=max(calls, key=calls.__getitem__, default=summary.agent),
        labels=finding_labels(summary),
        size=size_of(summary),
        historic=summary.historic,
    )


class Peaks(Struct, gc=False):
    """The largest that the runs of one kind have been."""

    runs: int = 0
    latest: tuple[float, ...] = (0.0,) * len(MEASURES)
    earlier: tuple[float, ...] = (0.0,) * len(MEASURES)
    since: float = 0.0
    runs_since: int = 0

    def excesses(self, size: RunSize, factor: float) -> list[dict[str, Any]]:
        if self.runs < MIN_RUNS:
            return []
        factor += _DOUBT / self.runs
        return [
            {"metric": measure.name, "value": value, "largest": peak}
            for measure, value, peak in zip(MEASURES, astuple(size), map(max, self.latest, self.earlier), strict=True)
            if value >= measure.floor and value > factor * peak > 0
        ]

    def learn(self, size: RunSize, ran_away: bool, now: float) -> None:
        """One runaway must not hide the next, yet work that has grown for good must become usual."""
        if now - self.since > _MEMORY_SECONDS and self.runs_since >= 10 * MIN_RUNS:
            self.earlier, self.latest, self.runs_since = self.latest, (0.0,) * len(MEASURES), 0
        if not self.runs_since:
            self.since = now
        values = astuple(size)
        if ran_away:
            values = tuple(map(min, values, [GROWTH * peak for peak in map(max, self.latest, self.earlier)]))
        self.latest = tuple(map(max, self.latest, values))
        self.runs, self.runs_since = self.runs + 1, self.runs_since + 1


def severity_of(excesses: list[dict[str, Any]]) -> Severity:
    floors = {each.name: each.alert_floor for each in MEASURES}
    return "alert" if any(each["value"] >= floors[each["metric"]] for each in excesses) else "warn"


def describe(run: RunProgress, excess: dict[str, Any], runs: int) -> str:
    measure = next(each for each in MEASURES if each.name == excess["metric"])
    value, largest = (format_value(excess[side], measure.unit) for side in ("value", "largest"))
    kind = f"{run.labels['task_type']} " if "task_type" in run.labels else ""
    return (
        f"The run has {measure.words.format(value)}. The most in {runs:,} other {kind}runs was {largest}. "
        f"{run.busiest} has made the most calls."
    )
