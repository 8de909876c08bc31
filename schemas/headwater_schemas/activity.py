"""A few seconds of a project's calls and runs, summed where the runs are, for the stage that watches the project."""

from typing import Literal

from msgspec import Struct, field

from headwater_schemas.record import Record

# The upper ends of `Counts.durations`, in seconds. A last one holds the rest.
DURATION_BUCKETS = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
# Added to a call's milliseconds before their logarithm, so that 2 ms in place of 1 is not twice as slow.
NEGLIGIBLE_MS = 100.0


class Cell(Struct, frozen=True, array_like=True, gc=False):
    """What a count is of. Empty text is unknown. A run counts once for each of its agents, and once with none."""

    kind: Literal["model", "tool", "turn", "run"]
    service: str
    agent: str
    provider: str
    # The model, the tool, or a run's task type.
    name: str
    version: str
    tenant: str
    # For a failed run's count with no agent: the agent whose turn failed first.
    blamed: str = ""


class Example(Struct, array_like=True, gc=False):
    """A run in which something went wrong: `failed`, or a flag."""

    what: str
    run_id: str
    user_id: str
    error: str
    # It had not happened before in this run, in any cell.
    is_first: bool


class Counts(Struct, omit_defaults=True, gc=False):
    cell: Cell
    # A run counts once in a cell, and once for each way that it went wrong there, however many calls it makes.
    runs: int = 0
    failed: int = 0
    # Of the failed, those that a key or a quota refused.
    refused: int = 0
    flags: dict[str, int] | None = None
    examples: list[Example] | None = None
    # Every call, but for attempts that were tried again.
    calls: int = 0
    failed_calls: int = 0
    # Those that worked only on a retry.
    retried_calls: int = 0
    # The runs that ended badly after a call failed here.
    failed_runs: int = 0
    # Weighted sums of 1, y, y², x, x² and xy. For `time`, y is the logarithm of a call's time and x of its output's
    # size. For `uncached`, y is the share of its input that the cache missed. For `cost`, the logarithm of a run's.
    time: list[float] | None = None
    uncached: list[float] | None = None
    cost: list[float] | None = None
    durations: list[int] | None = None
    seconds: float = 0.0
    last_run: str = ""
    last_user: str = ""


class Pulse(Struct, omit_defaults=True, gc=False):
    """The signs of life of a service or, without one, of the agent that begins runs."""

    service: str
    agent: str
    heard_at: float = 0.0
    # When runs began. Those that began close together are given once.
    starts: list[float] = field(default_factory=list)
    begun: int = 0
    ended: int = 0
    # The longest time between two events of a run.
    pause: float = 0.0
    # Once it has been quiet for a while: when each of its open runs was last heard, the latest few.
    cut_off: list[tuple[float, str]] = field(default_factory=list)


class Spend(Struct, array_like=True, gc=False):
    service: str
    tenant: str
    user_id: str
    usd: float = 0.0
    runs: int = 0
    last_run: str = ""
    # By how much this has raised the sum of the squares of its runs' costs.
    squares: float = 0.0


class Grade(Struct, array_like=True, gc=False):
    """Scores of one name, for runs that ran at about one time."""

    name: str
    service: str
    agent: str
    version: str
    ran_at: float
    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    worst_run: str = ""


class Activity(Record, kw_only=True, omit_defaults=True):
    environment: str = ""
    # The end of its window.
    arrived: float
    # Of events that arrived long after they happened. They teach what is usual, and are not judged.
    historic: bool = False
    counts: list[Counts] = field(default_factory=list)
    pulses: list[Pulse] = field(default_factory=list)
    spend: list[Spend] = field(default_factory=list)
    grades: list[Grade] = field(default_factory=list)
    # The sum of ended runs' costs, and of their squares.
    run_usd: float = 0.0
    run_usd_squares: float = 0.0
