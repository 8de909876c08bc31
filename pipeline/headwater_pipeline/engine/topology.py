"""The stages, and what flows between them. Kafka's topics, the in-process engine and `analyze` are built from this."""

import operator
import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any

from headwater_processors.processor import Reads
from headwater_schemas.event import NOT_OF_AN_AGENT, Event
from headwater_schemas.finding import Finding
from headwater_schemas.record import Notice
from headwater_schemas.run import RunSummary
from headwater_schemas.span import Span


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
    {"stalls": "live:StallProcessor", "runs": "runs:RunsProcessor"},
    skips=frozenset({"recording"}),
)
DRIFT = StageSpec(
    "drift",
    "by-project",
    by_project,
    (RunSummary, Notice),
    {
        "drift": "drift:DriftProcessor",
        "anomalies": "runs:AnomalyProcessor",
        "thresholds": "thresholds:ThresholdProcessor",
    },
    follows="runs",
)
# Each comes after those that feed it.
STAGES = (TRACES, AGENTS, RUNS, DRIFT)
# It has no detectors and no clock. Its topic has one finding a record, for other programs to read too.
NOTIFIER = StageSpec("notifier", "findings", by_project, (Finding,))
DETECTORS = tuple(name for spec in STAGES for name in spec.detectors)
# The detectors whose outputs these cannot do without.
_NEEDS = {"drift": ("runs",), "anomalies": ("runs",), "thresholds": ("runs",)}


@cache
def takers(kind: type) -> tuple[StageSpec, ...]:
    """The stages that get an output of that kind straight from the stage that made it."""
    return () if issubclass(kind, Event | Span) else tuple(spec for spec in STAGES if issubclass(kind, spec.takes))


def followers(stage: str) -> list[StageSpec]:
    return [spec for spec in STAGES if spec.follows == stage]


def with_needs(detectors: Collection[str]) -> set[str]:
    return {*detectors, *(needed for name in detectors for needed in _NEEDS.get(name, ()))}


@cache
def fields_read(spec: StageSpec, kind: str) -> frozenset[str]:
    """What the stage's detectors read of that type of event, which may be nothing."""
    declared: list[Reads] = [spec.detector(name).READS for name in spec.detectors]
    return frozenset() if kind in spec.skips else frozenset().union(*(each.of(kind) for each in declared))
