"""LangGraph: each invocation of a graph is a session, and each node that calls a model is an agent."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from headwater.core.labels import ids_in, labels_in
from headwater.core.position import Position
from headwater.core.safety import harmless
from headwater.delivery.encoding import short_hash
from headwater.integrations.frameworks import graph_state
from headwater.integrations.frameworks.common.patching import Watch, find_class, is_a, watch_functions, watch_methods
from headwater.integrations.frameworks.common.sessions import Session, keep_for_resume, take_kept
from headwater.integrations.frameworks.common.turns import AgentTurn, Sender, name_from_caller, nearest, route
from headwater.integrations.frameworks.graph_state import START, Inbox
from headwater.tracing import interception
from headwater.tracing.outcomes import steering_reason

_UNNAMED = "LangGraph"
# A subgraph's node with one of these names is its agent's model call, and goes by the name of the subgraph.
_GENERIC_NODES = frozenset({"agent", "assistant", "call_llm", "call_model", "chatbot", "llm", "llm_call", "model"})
_PREBUILT_MODULES = ("langchain.agents.", "langgraph.prebuilt.")
_REQUEST = "interrupt"  # A run has one pause at a time, so its id can be the same in every process.


def hook(module: ModuleType) -> None:
    watch_methods(module.Pregel, "stream astream", _begin_graph)
    watch_methods(find_class("langgraph", "PregelLoop"), "_first", _watch_first_step)
    watch_functions("langgraph", "run_with_retry arun_with_retry", _begin_task)


def _begin_graph(
    graph: Any, /, input: Any = None, config: Any = None, *_: Any, context: Any = None, **__: Any
) -> Session:
    return GraphSession(graph, labels_of_config(config, graph.config, context=context))


def labels_of_config(*configs: Any, context: Any = None) -> dict[str, str]:
    """From LangChain's configurations, and the context of a graph. An earlier one wins."""
    configs = tuple(filter(None, configs))
    return labels_in(
        *(config.get(part) for config in configs for part in ("metadata", "configurable")),
        ids_in(context),
        *({"app_run_id": config.get("run_id")} for config in configs),
    )


def _is_prebuilt_agent(graph: Any) -> bool:
    node = graph.nodes.get("model") or graph.nodes.get("agent")
    function = getattr(getattr(node, "bound", None), "func", None)
    return getattr(function, "__module__", "").startswith(_PREBUILT_MODULES)


class GraphSession(Session):
    """Its run begins once the checkpoint is loaded, since that says whether this is a paused run going on."""

    def __init__(self, graph: Any, labels: dict[str, str]) -> None:
        self.graph = graph
        self.is_one_agent = _is_prebuilt_agent(graph)
        self.inbox = Inbox()
        self.interrupted_at: dict[str, Any] | None = None
        self._loop: Any = None
        self._key: str | None = None
        self._begun = False
        self._caller = name_from_caller()
        name = graph.name if graph.name != _UNNAMED else None
        first_node = next((node for node in graph.nodes if node != START), _UNNAMED)
        super().__init__(name or (self._caller if self.is_one_agent else first_node), started=False, labels=labels)

    def begin(self, loop: Any = None) -> None:
        if self._begun:
            return
        self._begun, self._loop = True, loop
        self._key = _run_key(loop) if loop else None
        self.start(self._key)
        kept = take_kept(self._key) if self._key else None
        if kept:
            self.inbox, self.senders = kept
        if self.is_one_agent:
            self.become_turn(self.name)
        if self._key and not loop.is_nested:
            answer = getattr(loop.input, "resume", None)
            if kept or answer is not None or (loop.input is None and (loop.interrupt_before or loop.interrupt_after)):
                self.resume(_REQUEST, not graph_state.is_refusal(answer))

    def agent_of(self, node: str) -> str:
        return self._caller if self.host and node in _GENERIC_NODES else node

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        self.begin()
        at_breakpoint = str(getattr(self._loop, "status", "")).startswith("interrupt")
        is_pausing = (at_breakpoint or self.interrupted_at is not None) and fields.get("status") == "ok"
        if is_pausing and self._key is None:
            self.set(reason="interrupted")  # With no checkpoint, it can never go on.
        elif is_pausing and not self._loop.is_nested:
            self.pause(_REQUEST, **self.interrupted_at or {})
        super()._report(fields, type)
        if is_pausing and self._key:
            keep_for_resume(self._key, (self.inbox, self.senders))
        self._loop = None


@harmless
def _run_key(loop: Any) -> str | None:
    """An id that every process derives alike, from the thread and the version of the input that began the run."""
    thread = loop.config.get("configurable", {}).get("thread_id")
    if loop.checkpointer is None or thread is None:
        return None
    checkpoint = loop.checkpoint
    version = checkpoint["channel_versions"].get(START)
    if START in loop.channels and not loop.channels[START].is_available():
        version = checkpoint["versions_seen"].get(START, {}).get(START, version)
    return short_hash(repr((str(thread), loop.checkpoint_ns, version)).encode())


def _watch_first_step(loop: Any, /, *_: Any, **__: Any) -> Watch | None:
    session = nearest(GraphSession)
    if session is None:
        return None
    return Watch(ended=lambda _result, error: None if error else session.begin(loop))


class NodeTurn(AgentTurn):
    def __init__(self, session: GraphSession, task: Any, senders: list[Sender]) -> None:
        super().__init__(session.agent_of(task.name), session, senders, acting=False)
        self._session = session
        self._runs_tool_calls = graph_state.awaits_tool_results(task.input)

    def caller_of_tool(self, asked_by_model: bool) -> Position:
        """A node that only runs the tools that an agent asked for does so in that agent's name."""
        if not self.acting and self.senders and (asked_by_model or self._runs_tool_calls):
            self.hosting = True
            return self.senders[-1].position_in(self._session)
        self.act()
        return self


def _begin_task(task: Any, /, *_: Any, **__: Any) -> Watch | None:
    session = nearest(GraphSession)
    if session is None:
        return None
    session.begin()
    if session.is_one_agent:
        return Watch(ended=lambda _result, error: _end_part_of_agent(session, task, error))
    senders = session.inbox.take(task)
    turn = NodeTurn(session, task, session.senders if senders is None else senders)
    return Watch(
        turn, lambda _result, error: _end_node(session, turn, task, error), amend=_rerouter(session, turn, task)
    )


def _is_pause(error: BaseException | None) -> bool:
    return error is not None and steering_reason(error) == "paused"


def _end_part_of_agent(session: GraphSession, task: Any, error: BaseException | None) -> None:
    if _is_pause(error):
        session.interrupted_at = {}
    session.limit = graph_state.limit_reached(task) or session.limit
    if session.turn:
        session.turn.add_output(graph_state.news(task))


def _end_node(session: GraphSession, turn: NodeTurn, task: Any, error: BaseException | None) -> None:
    turn.close(error)
    if turn.acting or turn.senders:
        turn.output = graph_state.news(task)
    session.senders = senders = turn.outgoing()
    if _is_pause(error):
        session.interrupted_at = {"agent": senders[-1].agent} if senders else {}
        session.inbox.put_back(task, senders)
    else:
        session.inbox.post(task, senders)


def _rerouter(session: GraphSession, turn: NodeTurn, task: Any) -> Callable[[Any], None] | None:
    """Edges are writes to channels, so a replay can change them until the task is committed."""

    def reroute(_result: Any) -> None:
        if turn.acting or turn.senders:
            sender = turn if turn.acting else turn.senders[-1].position_in(session)
            nodes = session.graph.nodes
            for index, node in graph_state.destinations(task):
                if node != sender.agent and not is_a(getattr(nodes.get(node), "bound", None), "ToolNode"):
                    graph_state.redirect(task, index, route(sender, node, graph_state.news(task), nodes))

    return reroute if interception.interceptors else None
