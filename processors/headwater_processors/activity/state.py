"""What is remembered in order to count each run once, and the windows that are still filling."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.digest_table import DigestTable
from headwater_schemas.activity import Activity, Cell, Counts, Grade, Pulse, Spend

# The first five fields of a `Cell`, less the service.
Target = tuple[str, str, str, str]


class Failure(Struct, array_like=True, gc=False):
    """A failed call, which a retry may yet make good."""

    ts: float
    due: float
    error: str
    is_refusal: bool


class Run(Struct, omit_defaults=True, gc=False):
    project: str
    # Empty for a call outside any run, which stands for a run of its own.
    run_id: str
    agent: str
    # Its key in `State.sources`.
    source: str
    heard_at: float
    historic: bool
    environment: str = ""
    service: str = ""
    version: str = ""
    tenant: str = ""
    user_id: str = ""
    task_type: str = ""
    has_begun: bool = False
    has_ended: bool = False
    usd: float = 0.0
    # For each target: its calls since `weighed_from`, and the ways in which it has gone wrong.
    calls: dict[Target, int] = field(default_factory=dict)
    weighed_from: float = 0.0
    wrong: dict[str, list[Target]] | None = None
    failures: dict[Target, Failure] | None = None
    # The failed call that nothing has followed, and the first failed turn, with its error.
    stopped_by: Target | None = None
    failed_turn: tuple[str, str] | None = None


class Source(Struct, gc=False):
    project: str
    environment: str
    pulse: Pulse
    # The keys of its runs that have a start and no end.
    open: dict[str, None] = field(default_factory=dict)
    is_touched: bool = False
    last_start: float = 0.0


class Window(Struct, gc=False):
    activity: Activity
    counts: dict[Cell, Counts] = field(default_factory=dict)
    spend: dict[tuple[str, str, str], Spend] = field(default_factory=dict)
    grades: dict[tuple[str, str, str, str, float], Grade] = field(default_factory=dict)
    # All of those, and the counts' examples.
    rows: int = 0


class Ran(Struct, gc=False):
    """The labels and times of ended runs, for scores that come later. A run is its id's digest."""

    # A place in `labels` for the low 20 bits, and the time in seconds above them.
    ends: DigestTable = field(default_factory=DigestTable)
    # Environment, service, first agent and version, joined.
    labels: dict[str, int] = field(default_factory=dict)


class State(Struct):
    runs: dict[str, Run] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    touched: list[str] = field(default_factory=list)
    # By project, environment, and whether it is backfill.
    windows: dict[tuple[str, str, bool], Window] = field(default_factory=dict)
    # When they are sent. 0 while there is nothing to send.
    close_at: float = 0.0
    retries: Deadlines = field(default_factory=Deadlines)
    quiet: Deadlines = field(default_factory=Deadlines)
    sweep_at: float = 0.0
    ran: Ran = field(default_factory=Ran)
    ran_before: Ran = field(default_factory=Ran)
