"""The `runs` section: the failure modes of a run."""

from typing import Annotated, ClassVar

from msgspec import Meta

from headwater_schemas.durations import Duration
from headwater_schemas.rules.section import Thresholds

Repeats = Annotated[int, Meta(ge=2, le=1_000_000)]
Limit = Annotated[int, Meta(ge=0, le=1_000_000_000)]


class RunRules(Thresholds, kw_only=True, frozen=True):
    """An entry's `agent` is the one that a finding names; for a limit on the whole run, the run's first agent."""

    FOR_A_TOOL: ClassVar = ("retry_loop", "failing_tool", "repeated_action", "hidden_tool_failure", "approval_overdue")

    retry_loop: Repeats = 3
    # Failures of one tool in a row, whatever the arguments. Twice as many of any tools count too.
    failing_tool: Repeats = 6
    hidden_tool_failure: bool = True
    repeated_action: Repeats = 3
    handoff_loop: Repeats = 3
    # Rounds in which one side says the same, whatever the other says.
    one_sided_loop: Repeats = 7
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
    # A `runaway_run` is this many times the largest run of its kind.
    runaway_factor: Annotated[float, Meta(ge=1, le=1_000_000)] = 3.0
