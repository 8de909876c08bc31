"""What the traces stage remembers."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, TypeVar

from msgspec import Struct, field

from headwater_schemas.span import Span

MAX_NAMES = 4096
_MAX_DEPTH = 128
_MAX_DESCENDANTS = 4096
_MAX_SEEN = 4096 * len("0123456789abcdef,")

Value = TypeVar("Value")
# What became of a span: it gave an event, or another span stands for it.
Fate = Literal["counted", "dropped"]


class Trace(Struct, omit_defaults=True, gc=False):
    id: str
    last_arrived: float
    started_at: float = 1e18
    ended_at: float = 0.0
    spans: dict[str, Span] = field(default_factory=dict)
    children: dict[str, list[str]] = field(default_factory=dict)
    # A heap of the spans that may yet give an event, by end time.
    pending: list[tuple[float, str]] = field(default_factory=list)
    fates: dict[str, Fate] = field(default_factory=dict)
    recent_calls: list[str] = field(default_factory=list)
    # The agent that was guessed for whatever is beneath a missing span.
    guesses: dict[str, str] = field(default_factory=dict)
    # The ids of spans that were let go, so that a repeat is still known.
    seen: str = ""

    root: Span | None = None
    run_id: str | None = None
    task_type: str | None = None
    thread: str | None = None
    team: str | None = None
    # Whether it is a LangGraph run, and whether it has shown its thread's first step.
    is_graph: bool = False
    opens_thread: bool = False
    # The spans that stopped for a person and have not run again here: name to time.
    pauses: dict[str, float] = field(default_factory=dict)
    # The traces that link here, and for each message that was sent or taken, whether it was taken.
    followers: list[str] = field(default_factory=list)
    messages: dict[str, bool] = field(default_factory=dict)
    links_to_itself: bool = False
    # The labels that its spans gave, and the start of the outermost of those spans.
    labels: dict[str, str] = field(default_factory=dict)
    labelled_from: float = 1e18
    # Whether a span has come that another process called: the outermost one here, if no root will come.
    entered: bool = False
    # The notes on each span. They are in `spans`, and are no span's children.
    notes: dict[str, list[str]] = field(default_factory=dict)
    only_notes: bool = False

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Nearest first, as far as they have arrived."""
        for _ in range(_MAX_DEPTH):
            parent = self.spans.get(span.parent_id or "")
            if parent is None:
                return
            yield parent
            span = parent

    def beneath(self, span: Span, stop_at: tuple[str, ...] = ()) -> list[Span]:
        """Its descendants. One of a kind in `stop_at` is included, but not what is beneath that."""
        found: list[Span] = []
        parents = [span.span_id]
        while parents and len(found) < _MAX_DESCENDANTS:
            for child_id in self.children.get(parents.pop(), ()):
                if (child := self.spans[child_id]) is not span:
                    found.append(child)
                    if child.kind not in stop_at:
                        parents.append(child_id)
        return found

    def let_go(self) -> int:
        """Keep only what joins traces and spots repeats. Returns how many spans that freed."""
        freed = len(self.spans)
        self.seen = f"{self.seen},{','.join(self.spans)}"[-_MAX_SEEN:]
        self.spans, self.children, self.fates, self.pending, self.recent_calls = {}, {}, {}, [], []
        self.notes = {}
        return freed


class Turn(Struct, array_like=True, gc=False):
    agent: str
    trace_id: str
    span_id: str
    started_at: float
    ended_at: float
    arrived: float
    # The tool or other agent's turn that it ran inside. None until its handoff has been looked for.
    inside: str | None = None
    # Whether a turn before it was found. If not, it is looked for again when an earlier turn comes late.
    follows: bool = False


class Handoff(Struct, array_like=True, gc=False):
    source: str
    target: str
    at: float
    # For one that was inferred: a stated handoff from this time up to `at` is the same one.
    inferred_since: float | None = None


class Pause(Struct, array_like=True, gc=False):
    id: str
    agent: str
    trace_id: str
    at: float


class ToolRequest(Struct, array_like=True, gc=False):
    """A model asked for a tool that it was not offered."""

    id: str
    agent: str
    tool: str
    args_hash: str | None
    parent_id: str | None
    at: float


class Run(Struct, omit_defaults=True, gc=False):
    id: str
    traces: list[str] = field(default_factory=list)
    first_agent: str | None = None
    started_at: float = 0.0
    ended: bool = False
    # The agents that have called a model, the latest last.
    callers: dict[str, None] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    last_turn: Span | None = None
    handoffs: list[Handoff] = field(default_factory=list)
    pause: Pause | None = None
    labels: dict[str, str] = field(default_factory=dict)
    # The conversation that a framework named, which is the session unless the application names one.
    thread: str | None = None
    requests: list[ToolRequest] = field(default_factory=list)
    # Whether its latest model call ran out of tokens before it had said anything.
    cut_off: bool = False


class Project(Struct, omit_defaults=True, gc=False):
    name: str
    last_arrived: float = 0.0
    # When a request last came twice, or after one that was sent later.
    last_disorder: float = 0.0
    traces: dict[str, Trace] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    threads: dict[str, list[str]] = field(default_factory=dict)
    # A team's latest run.
    teams: dict[str, str] = field(default_factory=dict)
    # A response id's latest trace and span.
    responses: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Agents by `simple_name`, and by prompt version ("" if several share it).
    agents: dict[str, str] = field(default_factory=dict)
    prompts: dict[str, str] = field(default_factory=dict)
    # Whether a tool turned out to be only a tool, when it was last called.
    plain_tools: dict[str, bool] = field(default_factory=dict)
    # A counted response's tokens, end and duration, by its id.
    answers: dict[str, tuple[int, float, float]] = field(default_factory=dict)
    # When a label last came after its trace's first event, and when an answer last came as a log record.
    last_late_label: float = 0.0
    last_logged_answer: float = 0.0


def remember(names: dict[str, Value], name: str, value: Value) -> None:
    """Set an entry in a bounded table. A full table forgets its older half."""
    if len(names) >= MAX_NAMES and name not in names:
        for old in list(names)[: MAX_NAMES // 2]:
            del names[old]
    names[name] = value


@lru_cache(MAX_NAMES)
def simple_name(agent: str) -> str:
    """`Billing Agent` is `billing_agent` in the name of a tool."""
    return "".join(filter(str.isalnum, agent.lower()))
