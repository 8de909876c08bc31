"""What is remembered of one run. The parts that most runs never need stay None."""

import math
from typing import Any, Literal, TypeVar

import xxhash
from msgspec import Struct, field

from headwater_schemas.event import Event
from headwater_schemas.run import HandoffFigures, RunSize, RunSummary, Turn

Key = TypeVar("Key")
Value = TypeVar("Value")
WaitCode = Literal["handoff_unanswered", "approval_overdue", "budget_exceeded"]
# These may carry a run id, but are not the run's doing: they neither begin it nor keep it alive.
NOT_OF_A_RUN = frozenset({"change", "accept", "alignment", "score", "triage"})


def digest(text: str) -> int:
    """Hashes, keys and task ids are free text of any length, so state keeps 64 bits of each."""
    return xxhash.xxh3_64_intdigest(text.encode())


def clip(text: str, length: int = 120) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def remember(recent: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    """Make this the newest entry, and forget the oldest past `limit`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]


class Cause(Struct, gc=False):
    """One reason for a finding. A run has one finding a code, open while any of its causes lasts."""

    agent: str
    detail: str
    data: dict[str, Any]
    size: float


class Wait(Struct, array_like=True, gc=False):
    """Something that must happen in time: by `due_ts` on the run's own clock, by `due_at` on the stage's."""

    code: WaitCode
    agent: str
    since_ts: float
    due_ts: float
    due_at: float
    # The sender of a handoff, or the id of an approval.
    name: str | None = None
    tool: str | None = None
    overdue: bool = False


class Ending(Struct, array_like=True, gc=False):
    ts: float
    arrived: float
    agent: str
    outcome: Literal["ok", "error"]
    # It said that it went well, which is what the verdicts at its end put to the test.
    claims_success: bool
    error: str | None = None


class Call(Struct, array_like=True, gc=False):
    """One tool with one set of arguments."""

    failures: int = 0
    succeeded_ts: float = 0.0
    # How often each result came. 0 stands for none recorded.
    results: dict[int, int] = field(default_factory=dict)


class Failure(Struct, array_like=True, gc=False):
    ts: float
    agent: str
    what: str | None
    tool: str | None = None
    # Its tool's failures since it last worked. Calls that were made together count once.
    count: int = 1


class Lap(Struct, array_like=True, gc=False):
    """How often one payload has gone from one agent to another since either had news."""

    sender: str
    receiver: str
    count: int


class Refrain(Struct, array_like=True, gc=False):
    payload: int
    count: int = 1
    # Something has been handed back since, so that saying it again is another round.
    answered: bool = False


class Loops(Struct, gc=False):
    seen: dict[int, bool] = field(default_factory=dict)
    laps: dict[int, Lap] = field(default_factory=dict)
    members: list[str] = field(default_factory=list)
    # What each agent last said, and how often in a row, while no tool gave anything new.
    refrains: dict[str, Refrain] = field(default_factory=dict)


class Plan(Struct, gc=False):
    ts: float
    agent: str
    # Each task's dependencies. None if the plan listed no tasks.
    tasks: dict[str, tuple[str, ...]] | None
    earlier_tasks: list[str]


class Goal(Struct, gc=False):
    text: str | None = None
    criteria: list[str] = field(default_factory=list)
    budget_usd: float | None = None
    max_steps: int | None = None


class Alignments(Struct, gc=False):
    """The scores of the latest steps, by step number. A step that has none, or none yet, is absent."""

    scores: dict[int, float] = field(default_factory=dict)
    last_adrift: int = 0


class Approvals(Struct, gc=False):
    pending: list[Wait] = field(default_factory=list)
    # For each tool, the ids of its grants and whether a call has used each. "" is any tool.
    grants: dict[str, dict[str, bool]] = field(default_factory=dict)
    decided_ts: dict[str, float] = field(default_factory=dict)


class Draft(RunSummary, tag="RunSummary", omit_defaults=True, gc=False):
    """A summary in the making. Most of its fields stay at their defaults, which a checkpoint leaves out."""


class Run(Struct, omit_defaults=True, gc=False):
    # Figures are added up in place. `summarize` completes it.
    summary: Draft
    last_arrived: float
    # Arrival minus `ts`, and what to add to the times of each agent whose clock disagrees with the run's.
    lag: float
    offsets: dict[str, float] | None = None
    # Events that wait for the lateness, in order of arrival.
    pending: list[Event] = field(default_factory=list)
    last_agent: str | None = None
    end: Ending | None = None
    end_judged: bool = False
    announced: bool = False
    # It has sent more than stream and liveness events, so it owes a `run_end`.
    owes_end: bool = False
    streams: dict[str, bool] | None = None
    liveness_failed: bool = False

    # Stretches of calls, which stand in for the turns of agents that send no steps.
    stretches: list[Turn] = field(default_factory=list)
    # The spans that steps named as parents; for those that proved to be tool calls, their own parents.
    parents: dict[str, str | None] | None = None
    handoffs: dict[str, HandoffFigures] = field(default_factory=dict)

    awaited: dict[str, list[Wait]] = field(default_factory=dict)
    deadline: Wait | None = None
    # No wait is due before this time on the run's clock.
    watch_ts: float = math.inf

    causes: dict[str, dict[str, Cause]] | None = None
    calls: dict[int, Call] | None = None
    failed_tools: dict[str, Failure] | None = None
    failed_verification: Failure | None = None
    passed_ts: float = 0.0
    loops: Loops | None = None
    plan: Plan | None = None
    done_tasks: dict[int, bool] | None = None
    goal: Goal | None = None
    alignments: Alignments | None = None
    # Each key's newest revision. -1 is deleted, and None is written with no revision.
    memory: dict[int, int | None] | None = None
    approvals: Approvals | None = None
    # The latest failure of a call or turn that its agent has not got past.
    fault: Failure | None = None
    # Tool calls that failed one after another, whatever the tool, and when the last of them ended.
    failure_streak: int = 0
    failed_ts: float = 0.0
    reported_size: RunSize | None = None


def begin_run(run_id: str, event: Event) -> Run:
    summary = Draft(
        project=event.project,
        run_id=run_id,
        agent=event.agent,
        arrived=event.arrived,
        started_at=event.ts,
        ended_at=event.ts,
        outcome="unfinished",
        wall_ms=0.0,
    )
    return Run(summary, event.arrived, event.arrived - event.ts)
