"""The `runs` section: the failure modes of a run."""

from typing import Annotated

from msgspec import Meta

from headwater_schemas.durations import Duration
from headwater_schemas.rules.section import Thresholds

Repeats = Annotated[int, Meta(ge=2, le=1_000_000)]
Limit = Annotated[int, Meta(ge=0, le=1_000_000_000)]


class RunRules(Thresholds, kw_only=True, frozen=True):
    """An entry's `agent` is the one that a finding names; for a limit on the whole run, the run's first agent."""

    retry_loop: Repeats = 3
    repeated_action: Repeats = 3
    handoff_loop: Repeats = 3
    handoff_unanswered: Duration = Duration(300)
    max_replans: Limit = 3
    min_alignment: Annotated[float, Meta(ge=0, le=1)] = 0.3
    goal_drift_steps: Annotated[int, Meta(ge=1, le=1000)] = 3
    max_memory_age: Duration | None = None
    approval_overdue: Duration = Duration(3600)
    max_cost_usd: Annotated[float, Meta(ge=0)] | None = None
    max_steps: Limit | None = None
    max_duration: Duration | None = None
    run_abandoned: Duration = Duration(900)
    # How long a quiet run may wait for a person before it is closed.
    max_pause: Duration = Duration(7 * 86400)
    resolve_after: Duration = Duration(900)
    # Calls in a block, for an agent that sends no run id.
    block_calls: Annotated[int, Meta(ge=1, le=1000)] = 10
    # A `run_anomaly` is this many robust standard deviations from the median.
    anomaly_deviations: Annotated[float, Meta(gt=0, le=1000)] = 5.0
