"""The stages, and what flows between them. Kafka's topics, the in-process engine and `analyze` are built from this."""

import operator
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any

from headwater_processors.processor import Output, Reads
from headwater_schemas.activity import Activity
from headwater_schemas.drift import DriftChange
from headwater_schemas.event import NOT_OF_AN_AGENT, Event
from headwater_schemas.finding import Finding
from headwater_schemas.record import Found, Notice
from headwater_schemas.run import RunProgress, RunSummary
from headwater_schemas.span import Span
from headwater_schemas.tally import Tally


def by_agent(item: Any) -> str:
    name: str = item.agent
    return name


def by_run(item: Any) -> str:
    name: str = item.run_id or item.agent
    return name


def by_project(item: Any) -> str:
    return ""


@dataclass(frozen=True, eq=False)
class StageSpec:
    name: str
    # What it reads on Kafka, without the prefix.
    topic: str
    # With the project, this says which partition owns an item.
    key: Callable[[Any], str]
    # Events and spans come from intake. Any other kind comes from each earlier stage that puts it out.
    takes: tuple[type, ...]
    # Imported on first use, so that `--only` and the sink do not pay for detectors that they never run.
    detectors: dict[str, str] = field(default_factory=dict)
    # The stage whose clock it follows, in place of intake's.
    follows: str | None = None
    # Types of event that its detectors never see.
    skips: frozenset[str] = frozenset()

    @property
    def item_type(self) -> Any:
        return reduce(operator.or_, self.takes)

    def detector(self, name: str) -> Any:
        return pkgutil.resolve_name(f"headwater_processors.{self.detectors[name]}")


TRACES = StageSpec("traces", "by-trace", by_project, (Span,), {"traces": "traces:TracesProcessor"})
AGENTS = StageSpec(
    "agents",
    "by-agent",
    by_agent,
    (Event,),
    {"liveness": "liveness:LivenessProcessor", "live": "live:LiveProcessor"},
    skips=NOT_OF_AN_AGENT,
)
RUNS = StageSpec(
    "runs",
    "by-run",
    by_run,
    (Event,),
    {
        "stalls": "live:StallProcessor",
        "runs": "runs:RunsProcessor",
        "activity": "activity:ActivityProcessor",
        "tallies": "monitors:TallyProcessor",
    },
    skips=frozenset({"recording"}),
)
DRIFT = StageSpec(
    "drift",
    "by-project",
    by_project,
    (RunSummary, Notice, RunProgress, Tally),
    {
        "drift": "drift:DriftProcessor",
        "anomalies": "runs:AnomalyProcessor",
        "thresholds": "thresholds:ThresholdProcessor",
        "monitors": "monitors:MonitorProcessor",
    },
    follows="runs",
)
INCIDENTS = StageSpec(
    "incidents",
    "evidence",
    by_project,
    (Found, Activity, Notice, DriftChange),
    {"incidents": "incidents:IncidentProcessor"},
    follows="runs",
)
# Each comes after those that feed it.
STAGES = (TRACES, AGENTS, RUNS, DRIFT, INCIDENTS)
# It keeps the open findings, and has no clock. Its topic has one finding a record, for other programs to read too.
NOTIFIER = StageSpec("notifier", "findings", by_project, (Finding,))
DETECTORS = tuple(name for spec in STAGES for name in spec.detectors)
# The detectors whose outputs these cannot do without.
_NEEDS = {
    "drift": ("runs",),
    "anomalies": ("runs",),
    "thresholds": ("runs",),
    "monitors": ("runs", "tallies"),
    "incidents": ("activity",),
}


@cache
def takers(maker: StageSpec, kind: type) -> tuple[StageSpec, ...]:
    """The stages that get an output of that kind straight from the stage that made it."""
    later = STAGES[STAGES.index(maker) + 1 :] if maker in STAGES and not issubclass(kind, Event) else ()
    return tuple(spec for spec in later if issubclass(Found if kind is Finding else kind, spec.takes))


def as_item(output: Output) -> Output:
    """A stage tells its items apart by their tags, and a finding has none."""
    return Found.of(output) if isinstance(output, Finding) else output


def followers(stage: str) -> list[StageSpec]:
    return [spec for spec in STAGES if spec.follows == stage]


def with_needs(detectors: Collection[str]) -> set[str]:
    """Incidents are made of whatever is found, so they are always kept."""
    return {*detectors, "incidents", *(needed for name in detectors for needed in _NEEDS.get(name, ()))}


@cache
def fields_read(spec: StageSpec, kind: str) -> frozenset[str]:
    """What the stage's detectors read of that type of event, which may be nothing."""
    declared: list[Reads] = [spec.detector(name).READS for name in spec.detectors]
    return frozenset() if kind in spec.skips else frozenset().union(*(each.of(kind) for each in declared))
