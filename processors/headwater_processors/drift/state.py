"""All that the detector remembers of one project in one environment."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct, field

from headwater_processors.drift.abandonment import Abandonments
from headwater_processors.drift.baseline import Baseline
from headwater_processors.drift.changes import VERSION, Change, Setup
from headwater_processors.drift.effects import Scale
from headwater_processors.drift.series import Component, Series
from headwater_schemas.drift import METRICS, Harm, Metric, RootInput

# A task type learns nothing until it has run for this many times the mean length of its runs.
_WARM_UP = 3.0


class RunMark(Struct, array_like=True, gc=False):
    run_id: str
    started_at: float
    ended_at: float
    # (agent, tool) for each tool that failed.
    failed_tools: tuple[tuple[str, str], ...]


class Track(Struct):
    """One task type."""

    components: dict[str, Component] = field(default_factory=dict)
    receivers: dict[str, list[str]] = field(default_factory=dict)
    setups: dict[str, Setup] = field(default_factory=dict)
    # The commonest of the first routes, which are kept until there are enough.
    usual_route: list[str] | None = None
    first_routes: list[list[str]] = field(default_factory=list)
    # When each component last had a run, by the stage's clock, and at what count. It is brought up to date daily.
    last_used: dict[str, tuple[float, int]] = field(default_factory=dict)
    is_warm: bool = True
    # Until then: when its first run began, and the number and summed length of its runs.
    began_at: float = 0.0
    first_runs: int = 0
    first_seconds: float = 0.0

    def warm_up(self, started_at: float, ended_at: float) -> None:
        """Of many runs that begin together the short ones end first, so a baseline waits for the long ones too."""
        self.began_at = min(self.began_at, started_at) if self.first_runs else started_at
        self.first_runs += 1
        self.first_seconds += ended_at - started_at
        self.is_warm = ended_at - self.began_at >= _WARM_UP * self.first_seconds / self.first_runs

    def of_kind(self, kind: str) -> Iterator[Component]:
        return (component for component in self.components.values() if component.kind == kind)

    def forget(self, component: Component) -> None:
        del self.components[component.key]
        self.last_used.pop(component.key, None)
        if component.kind == "agent":
            self.setups.pop(component.names[0], None)
        elif component.kind == "choice":
            sender, receiver = component.names
            self.receivers[sender].remove(receiver)
            if not self.receivers[sender]:
                del self.receivers[sender]


class Place(NamedTuple):
    """Where a series is."""

    task_type: str
    key: str
    position: int

    @property
    def metric(self) -> Metric:
        return METRICS[self.key.partition("/")[0]][self.position]


class Signal(Struct):
    """A series that has left its baseline."""

    place: Place
    direction: int
    baseline: Baseline
    scale: Scale
    onset: int
    after: float
    evidence: float
    runs: int
    mean_score: float
    # Its evidence would do by itself. The others, companions, were found by looking again at an incident's onset.
    confirmed: bool = True
    # It is measured on the runs of the canary that began with this run.
    canary: int | None = None
    # The evidence that it is back at its baseline.
    recovery: float = 0.0

    @property
    def effect(self) -> float:
        return abs(self.scale.effect(self.baseline.center, self.after))

    @property
    def is_drift(self) -> bool:
        """It is not an improvement."""
        return self.direction != -self.place.metric.worse

    @property
    def is_harm(self) -> bool:
        return self.is_drift and self.place.metric.role == "outcome"


class Diagnosis(Struct):
    # An agent, the two ends of a handoff, or nothing for the whole route.
    root: tuple[str, ...] = ()
    clear: bool = False
    routing: bool = False
    root_input: RootInput = "untested"
    path: list[str] = field(default_factory=list)
    trigger: Change | None = None
    onset: int = 0
    onset_at: float = 0.0
    # Agents that slowed or failed alike, so that none of them is the root.
    shared_by: list[str] = field(default_factory=list)

    @property
    def own_change(self) -> Change | None:
        """The trigger, unless it is only a new version. Where releases are frequent, one is near any onset."""
        return self.trigger if self.trigger and self.trigger.what != VERSION else None

    @property
    def explains(self) -> bool:
        return self.clear or bool(self.shared_by)


class Incident(Struct):
    key: str
    signals: list[Signal]
    diagnosis: Diagnosis
    # The end of the run in which it last gained a confirmed signal.
    moved_at: float
    historic: bool
    next_review: int = 0
    next_diagnosis: int = 0
    next_report: int = 0
    # What the finding last said, leaving out its numbers.
    reported: str = ""
    example_runs: list[str] = field(default_factory=list)
    baseline_runs: list[str] = field(default_factory=list)
    harm: list[Harm] = field(default_factory=list)

    @property
    def onset(self) -> int:
        return self.diagnosis.onset

    @property
    def harmful(self) -> bool:
        return any(signal.is_harm for signal in self.signals)

    @property
    def lead(self) -> Signal:
        """The signal that dates the onset best."""
        return max(
            self.signals,
            key=lambda each: (each.confirmed and each.is_drift, each.place.metric.role == "cause", each.evidence),
        )


class BusyHours(Struct):
    """A harmless shift that came and went with no change behind it. At the same hours, it is expected."""

    start: float
    end: float
    families: list[str]
    effect: float


class Accepted(Struct):
    """An incident whose level was accepted at `run`. Series that are slow to show it still belong to it."""

    onset: int
    run: int


class Project(Struct):
    name: str
    tracks: dict[str, Track] = field(default_factory=dict)
    series: int = 0
    # Runs are numbered from 1. `marks` holds the latest.
    runs: int = 0
    marks: list[RunMark] = field(default_factory=list)
    # How many of the latest runs, in a row, were not backfill.
    fresh_runs: int = 0
    changes: list[Change] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    incidents_opened: int = 0
    busy_hours: list[BusyHours] = field(default_factory=list)
    # None in a checkpoint from before environments were kept apart, until a run claims it.
    environment: str | None = None
    # By the stage's clock.
    used_at: float = 0.0
    # Each agent's first run under a new `version`.
    releases: list[Change] = field(default_factory=list)
    accepted: list[Accepted] = field(default_factory=list)
    abandonments: Abandonments = field(default_factory=Abandonments)

    def component(self, place: Place) -> Component:
        return self.tracks[place.task_type].components[place.key]

    def series_at(self, place: Place) -> Series:
        return self.component(place).series[place.position]

    def remembers(self, run: int) -> bool:
        return run > self.runs - len(self.marks)

    def mark(self, run: int) -> RunMark:
        """That run, or the nearest that is still known."""
        return self.marks[max(0, len(self.marks) - 1 - max(0, self.runs - run))]

    def first_run_after(self, change: Change) -> int:
        if change.run is not None:
            return change.run
        return self.runs - len(self.marks) + 1 + bisect_left(self.marks, change.ts, key=attrgetter("ended_at"))

    def outside_canary(self, first_run: int | None) -> frozenset[int]:
        """The runs that the canary which began with `first_run` did not serve."""
        if first_run is None:
            return frozenset()
        return frozenset(run for change in self.changes if change.run == first_run for run in change.excluded)

    def history(self, signal: Signal, start: int = 0) -> tuple[list[int], list[float]]:
        without = self.outside_canary(signal.canary)
        return self.component(signal.place).values(signal.place.position, start, without=without)
