"""One invocation of a graph, team, crew or agent: a run of its own, or part of the run that it is called in."""

import threading
from collections import OrderedDict
from typing import Any, Self

from headwater.core.position import Position, current
from headwater.delivery import client
from headwater.integrations.frameworks.common.tools import FrameworkTool
from headwater.integrations.frameworks.common.turns import AgentTurn, Delegation, Sender, report_handoffs
from headwater.tracing.spans import Run, Span, ToolCall, Turn

MAX_PAUSED = 10_000
_LIMIT_BY_ERROR = {
    "GraphRecursionError": "recursion_limit",
    "LlmCallsLimitExceededError": "call_limit",
    "UsageLimitExceeded": "usage_limit",
    "MaxTurnsExceeded": "max_turns",
    "ModelCallLimitExceededError": "call_limit",
    "ToolCallLimitExceededError": "call_limit",
}

_paused: OrderedDict[str, Any] = OrderedDict()
_paused_lock = threading.RLock()


def keep_for_resume(key: str, state: Any) -> None:
    with _paused_lock:
        _paused[key] = state
        if len(_paused) > MAX_PAUSED:
            _paused.popitem(last=False)


def take_kept(key: str) -> Any:
    return _paused.pop(key, None)


class Session(Span):
    """Has no event of its own. `senders` are the agents that hold the work: first the caller's, then its own."""

    relays = False  # Whether sessions called from this one pass work to each other, as the steps of a flow do.

    def __init__(
        self, name: str, *, run_id: str | None = None, started: bool = True, labels: dict[str, str] | None = None
    ) -> None:
        """`labels` are those that the framework was given. They yield to those that the caller has."""
        self._outer = outer = current()
        self._found_labels = labels or {}
        super().__init__(outer, {}, {})
        self.name = name
        self.turn: AgentTurn | None = None  # Closed with the session.
        self.limit: str | None = None  # Which limit cut it short without an exception.
        self.paused = self.is_turn = False
        self._run: Run | None = None
        self._is_inside_run = outer.run_id is not None and not outer.lineage()[-1].closed
        around = [] if outer.run_id and not self._is_inside_run else outer.lineage()
        host = next((each for each in around if isinstance(each, Delegation | ToolCall | Turn | Session)), None)
        self.host: Position | None = host.turn if isinstance(host, Session) and host.is_turn else host
        self._relay = self.host if _passes_work_on(self.host) else None
        self._session_around = next((each for each in around if isinstance(each, Session)), None)
        self.senders = self._take_work()
        self._stand_at(outer)
        if self._is_inside_run:
            self.learn(self._found_labels)
        if started:
            self.start(run_id)

    @classmethod
    def of_agent(cls, agent: str, *, acting: bool = True, labels: dict[str, str] | None = None) -> Self:
        session = cls(agent, labels=labels)
        session.become_turn(agent, acting=acting)
        return session

    def start(self, run_id: str | None = None) -> None:
        """Open the run, unless there is one. Give a paused run's id to take it up again."""
        if self._run is None and not self._is_inside_run:
            task_type = client.settings().labels.get("task_type", self.name)
            outer = self._outer
            # A run that has ended may have been someone else's.
            labels: dict[str, Any] = self._found_labels | ({} if outer.run_id else outer.run_labels)
            self._run = Run(task_type, run_id=run_id, agent=outer.agent or self.name, parent=outer, **labels)
            self._stand_at(self._run)

    def begin_turn(self, agent: str, *, acting: bool = True) -> Position:
        """End the last agent's turn and begin this one's. An agent that the caller has named already has its turn."""
        self.end_turn()
        if isinstance(self.host, Turn) and self._relay is None and self.host.agent == agent and self._run is None:
            report_handoffs(self, self.senders, agent)
            self.senders = [Sender.at(self.host, None)]
            return self
        self.turn = AgentTurn(agent, self, self.senders, acting=acting)
        return self.turn

    def become_turn(self, agent: str, *, acting: bool = True) -> None:
        """Make the whole session one turn: whatever happens in it is this agent's."""
        turn = self.begin_turn(agent, acting=acting)
        if turn is not self:
            turn.parent = self.parent
            self.labels, self.parent, self.is_turn = turn.labels, turn, True

    def end_turn(self, error: BaseException | None = None) -> None:
        turn, self.turn = self.turn, None
        if turn:
            turn.close(error)
            self.senders = turn.outgoing()

    def pause(self, request: str, **fields: Any) -> None:
        """Wait for a person: the run stays open, and is neither stalled nor abandoned."""
        self.paused = True
        self.emit("approval", id=request, decision="requested", **fields)

    def resume(self, request: str, granted: bool = True) -> None:
        self.emit("approval", id=request, decision="granted" if granted else "denied")

    def _stand_at(self, position: Position) -> None:
        self.labels, self.parent = dict(position.labels), position if position.labels else None
        self.run_labels = position.run_labels
        if position is self.host and isinstance(position, AgentTurn) and not position.acting:
            # That turn may never be reported, so nothing can name it as a parent.
            self.labels["parent_id"] = position.parent and position.parent.span_id

    def _take_work(self) -> list[Sender]:
        host = self.host
        if isinstance(host, Delegation):
            return [Sender.at(host, host.request)]
        if isinstance(host, FrameworkTool):
            return [Sender.at(host.parent or host, host.args)]
        if isinstance(host, AgentTurn):
            host.hosting = True
            return [Sender.at(host, None)] if host.acting else host.senders
        return host.senders if isinstance(host, Session) and host.relays else []

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        self.start()
        if self.limit and fields.get("status") == "ok":  # Its stream was closed after the last item.
            self.error = None
        cut_short = {"status": "error", "error_class": "limit", "reason": self.limit} if self.limit else {}
        if self.turn and self.error is None:
            self.turn.set(**{"reason": "paused" if self.paused else None, **cut_short})
        self.end_turn(self.error)
        if isinstance(self._relay, AgentTurn | Session):
            self._relay.senders = self.senders
        if self._run is None:
            self._pass_ending_on()
        elif self.paused and fields.get("status") == "ok":
            self._run.suspend()
        elif self.error is None:
            self._run.close(**{"reason": "completed", **self.fields, **cut_short})
        else:
            self._run.close(self.error, **{"reason": _LIMIT_BY_ERROR.get(self.error.__class__.__name__), **self.fields})

    def _pass_ending_on(self) -> None:
        """A caller that can catch an exception, or that only delegated, may yet succeed after a limit."""
        if self.error is not None:
            return
        if around := self._session_around:
            if self._relay or self.host is around:
                around.limit = self.limit or around.limit
        elif self.limit and isinstance(run := self._outer.lineage()[-1], Run):
            run.fields = {"status": "error", "reason": self.limit, **run.fields}


def _passes_work_on(host: Position | None) -> bool:
    return (isinstance(host, AgentTurn) and not host.acting) or (isinstance(host, Session) and host.relays)
