"""CrewAI: crews, flows, agents on their own, and their tools."""

import asyncio
import contextlib
from types import ModuleType
from typing import Any

from headwater.core.labels import ids_in
from headwater.core.position import current
from headwater.integrations.frameworks.common.patching import Watch, find_class, is_a, watch_functions, watch_methods
from headwater.integrations.frameworks.common.sessions import Session, keep_for_resume, take_kept
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import AgentTurn, Sender, nearest, route
from headwater.tracing import unknown_tools
from headwater.tracing.spans import enclosing_turn

_PACKAGE = "crewai"
_UNNAMED = "crew"
_REQUEST = "feedback"


def hook(module: ModuleType) -> None:
    watch_methods(module.Crew, "kickoff akickoff", _begin_crew)
    watch_methods(module.Task, "_execute_core _aexecute_core", _begin_task)
    watch_methods(module.Agent, "execute_task aexecute_task", _begin_work)
    watch_methods(module.Agent, "kickoff", _begin_alone_unless_deferred)
    watch_methods(module.Agent, "kickoff_async", _begin_alone)
    watch_methods(find_class(_PACKAGE, "BaseAgentTool"), "_execute", _reroute_delegation)
    watch_functions(_PACKAGE, "handle_max_iterations_exceeded", _note_limit)
    watch_functions(_PACKAGE, "handle_tool_failure", _note_unknown_tool)
    for name in ("BaseTool", "Tool"):
        watch_methods(find_class("crewai.tools.base_tool", name), "run arun", _begin_tool)
    watch_methods(find_class(_PACKAGE, "CrewStructuredTool"), "invoke ainvoke", _begin_structured_tool)
    # `Flow.kickoff` calls these. A mixin may override them in front of the class that does the work.
    for kind in module.Flow.__mro__:
        if kind.__name__ == "Flow":
            watch_methods(kind, "kickoff_async resume_async", _begin_flow)


def _name_of(agent: Any) -> str:
    """The role before inputs were filled in, or each input would make a new agent."""
    return " ".join((getattr(agent, "_original_role", None) or agent.role).split())


class CrewSession(Session):
    """Async tasks each follow the last ordinary task, and the next ordinary task follows them all."""

    def __init__(self, crew: Any, inputs: Any) -> None:
        is_named = crew.name and crew.name != _UNNAMED
        super().__init__(crew.name if is_named or not crew.agents else _name_of(crew.agents[0]), labels=ids_in(inputs))
        self.branches: list[Sender] = []


def _begin_crew(crew: Any, /, inputs: Any = None, *_: Any, **__: Any) -> Session | None:
    # A streaming crew returns at once, and is kicked off again, not streaming, when it is read.
    return None if getattr(crew, "stream", False) else CrewSession(crew, inputs)


def _begin_task(task: Any, /, agent: Any = None, *_: Any, **__: Any) -> Watch | Session | None:
    crew, name = nearest(Session), _name_of(agent or task.agent)
    if not isinstance(crew, CrewSession):
        return Session.of_agent(name)
    turn = AgentTurn(name, crew, crew.senders if task.async_execution else crew.branches or crew.senders)

    def ended(output: Any, error: BaseException | None) -> None:
        turn.output = getattr(output, "raw", None)
        turn.close(error)
        if task.async_execution:
            crew.branches.extend(turn.outgoing())
        else:
            crew.senders, crew.branches = turn.outgoing(), []

    return Watch(turn, ended)


def _begin_work(agent: Any, /, task: Any, context: Any = None, *_: Any, **__: Any) -> Watch | Session | None:
    """Outside its own task's turn, an agent is working as another's delegate, or was called directly."""
    turn, name = enclosing_turn(current()), _name_of(agent)
    if not isinstance(turn, AgentTurn) or not turn.acting or isinstance(current(), FrameworkTool):
        return Session.of_agent(name)
    if turn.agent == name:
        return None
    delegate = AgentTurn(name, turn, [Sender.at(turn, [task.description, context])])
    return Watch(delegate, lambda _result, error: delegate.close(error))


def _reroute_delegation(tool: Any, /, coworker: Any, task: Any, *rest: Any, **_: Any) -> Watch | None:
    roles = {_name_of(agent): agent.role for agent in tool.agents}
    same = tool.sanitize_agent_name
    target = next((name for name, role in roles.items() if same(role) == same(coworker or "")), None)
    if target is None or (chosen := route(current(), target, task, roles)) == target:
        return None
    return Watch(args=(tool, roles[chosen], task, *rest))


def _begin_alone(agent: Any, /, *_: Any, **__: Any) -> Session:
    return Session.of_agent(_name_of(agent))


def _begin_alone_unless_deferred(agent: Any, /, *_: Any, **__: Any) -> Session | None:
    with contextlib.suppress(RuntimeError):
        asyncio.get_running_loop()
        return None  # Inside a loop it only returns the coroutine of `kickoff_async`.
    return _begin_alone(agent)


def _note_limit(*_: Any, **__: Any) -> None:
    """The agent is made to answer with what it has."""
    turn, session = enclosing_turn(current()), nearest(Session)
    if turn:
        turn.set(status="error", error_class="limit", reason="max_iterations")
    is_delegate = turn and isinstance(turn.parent, AgentTurn)
    if session and not is_delegate:
        session.limit = "max_iterations"


def _note_unknown_tool(failure: Any, *, tool_name: str, tool_args: Any = None, **_: Any) -> None:
    """A model that writes its actions as text asks for tools where the request does not show it."""
    if failure.reason == unknown_tools.ERROR_CLASS:
        FrameworkTool(tool_name, tool_args).close(status="error", error_class=unknown_tools.ERROR_CLASS)


class FlowSession(Session):
    relays = True


def _begin_flow(flow: Any, /, inputs: Any = None, *_: Any, **__: Any) -> Watch | None:
    # CrewAI runs its own executors and memory as flows too.
    if type(flow).__module__.startswith("crewai.") or getattr(flow, "stream", False):
        return None
    pending = getattr(flow, "pending_feedback", None)
    run_id, senders = (pending and take_kept(f"{_PACKAGE}:{pending.flow_id}")) or (None, [])
    session = FlowSession(type(flow).__name__, run_id=run_id, labels=ids_in(inputs))
    if pending:
        session.senders = senders
        session.resume(_REQUEST)

    def ended(result: Any, error: BaseException | None) -> None:
        if is_a(result, "HumanFeedbackPending"):
            keep_for_resume(f"{_PACKAGE}:{result.context.flow_id}", (session.run_id, session.senders))
            session.pause(_REQUEST)
        session.close(error)

    return Watch(session, ended)


def _watch_tool(tool: Any, args: Any) -> Watch | None:
    if is_a(tool, "BaseAgentTool") or open_call(tool.name):
        return None
    call = FrameworkTool(tool.name, args, getattr(tool, "func", None))

    def ended(result: Any, error: BaseException | None) -> None:
        if is_a(result, "ToolFailure"):
            call.reports_failure("ToolFailure")
        call.finish(result, error)

    return call.execution(ended)


def _begin_tool(tool: Any, /, *args: Any, **kwargs: Any) -> Watch | None:
    return _watch_tool(tool, {"args": args, **kwargs} if args else kwargs)


def _begin_structured_tool(tool: Any, /, input: Any, *_: Any, **__: Any) -> Watch | None:
    return _watch_tool(getattr(tool, "_original_tool", None) or tool, input)
