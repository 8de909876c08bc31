"""AutoGen AgentChat: teams, agents on their own, and their tools."""

import json
import re
import weakref
from types import ModuleType
from typing import Any

from headwater.core.labels import labels_in
from headwater.core.position import Position, current, new_id
from headwater.integrations.frameworks.common.patching import Watch, find_class, is_a, watch_classes, watch_methods
from headwater.integrations.frameworks.common.sessions import Session
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import (
    AgentTurn,
    Delegation,
    Sender,
    nearest,
    report_handoffs,
    route,
)
from headwater.tracing.outcomes import outcome
from headwater.tracing.spans import enclosing_turn

_PACKAGE = "autogen_agentchat"
_LIMITS = {
    "max_messages": re.compile(r"Maximum number of messages"),
    "max_turns": re.compile(r"Maximum number of turns|Max rounds reached"),
    "token_limit": re.compile(r"Token usage limit"),
    "timeout": re.compile(r"Timeout of .* reached"),
}
_PERSON = "user_input"

# By team id. A runtime that the application started itself carries no context from the caller.
_teams: weakref.WeakValueDictionary[str, "TeamSession"] = weakref.WeakValueDictionary()
_handoff_tools: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # By `id`.


def hook_agents(module: ModuleType) -> None:
    watch_classes(module.BaseChatAgent, _watch_agent_class)


def hook_teams(module: ModuleType) -> None:
    watch_methods(module.BaseGroupChat, "run_stream", lambda team, /, *_, task=None, **__: TeamSession(team, task))
    watch_methods(find_class(_PACKAGE, "ChatAgentContainer"), "handle_request", _begin_team_turn)
    manager = find_class(_PACKAGE, "BaseGroupChatManager")
    watch_methods(manager, "_signal_termination", _note_termination)
    watch_methods(manager, "handle_agent_response", _note_response)
    watch_methods(find_class(_PACKAGE, "MagenticOneOrchestrator"), "handle_agent_response", _note_response)


def hook_tools(module: ModuleType) -> None:
    watch_methods(module.BaseTool, "run_json", _begin_tool)
    watch_methods(getattr(module, "BaseStreamTool", None), "run_json_stream", _begin_streaming_tool)


def _watch_agent_class(kind: type) -> None:
    watch_methods(kind, "run run_stream on_messages on_messages_stream", _begin_agent)
    watch_methods(kind, "_check_and_handle_handoff", _watch_for_handoff, optional=True)
    watch_methods(kind, "_execute_tool_call", _note_bad_arguments, optional=True)
    watch_methods(kind, "_get_input", _await_person, optional=True)


def _labels_of(task: Any) -> dict[str, str]:
    messages = task[-1:] if isinstance(task, list | tuple) else [task]
    return labels_in(*(getattr(message, "metadata", None) for message in messages))


class _Speaker(AgentTurn):
    asked_for: str | None = None  # The target of its HandoffMessage.


class TeamSession(Session):
    def __init__(self, team: Any, task: Any) -> None:
        is_named = getattr(team, "name", "") not in ("", *(kind.__name__ for kind in type(team).__mro__))
        super().__init__(team.name if is_named else type(team).__name__, labels=_labels_of(task))
        self._graph = getattr(team, "_graph", None)
        self._unheard: dict[str, list[Sender]] = {}  # In a graph: who has spoken since each node last did.
        self.speaking: dict[str, _Speaker] = {}
        self.last: _Speaker | None = None
        watch_methods(team._base_group_chat_manager_class, "select_speaker", _watch_selection)
        if not team._is_running:  # Else this call is about to be refused.
            _teams[team._team_id] = self

    @property
    def manager(self) -> Position:
        """The model calls that choose a speaker are the team's own."""
        return Position({**self.labels, "agent": self.name}, self)

    def senders_to(self, name: str) -> list[Sender]:
        if self._graph is None or self.last is None:
            return self.senders
        return self._unheard.pop(name, [])

    def heard(self, turn: _Speaker, name: str) -> None:
        self.last, self.senders = turn, turn.outgoing()
        for edge in self._graph.nodes[name].edges if self._graph else ():
            # A condition is the application's code, and is not run again. The edge counts if its target goes next.
            self._unheard.setdefault(edge.target, []).extend(self.senders)

    def chose(self, names: list[str]) -> None:
        """Forget the conditional edges that were not taken, which are those to nodes that wait for nobody else."""
        if self._graph:
            parents = self._graph.get_parents()
            for name in list(self._unheard):
                if name not in names and {each.agent for each in self._unheard[name]} >= set(parents[name]):
                    del self._unheard[name]

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        if (
            self.last and self.last.asked_for and not self.speaking
        ):  # It stopped at a handoff, as it does to ask the user.
            report_handoffs(self, self.senders, self.last.asked_for)
        super()._report(fields, type)


def _team_of(runtime_agent: Any) -> TeamSession | None:
    session = _teams.get(runtime_agent.id.key)
    return None if session is None or session.closed else session


def _begin_team_turn(container: Any, /, *_: Any, **__: Any) -> Watch | None:
    session, agent = _team_of(container), container._agent
    if session is None:
        return None
    turn = _Speaker(agent.name, session, session.senders_to(agent.name), acting=not is_a(agent, "Team"))
    session.speaking[agent.name] = turn

    def ended(_result: Any, error: BaseException | None) -> None:
        turn.close(error)
        if error is not None:  # The team raises a RuntimeError that has only its text.
            session.set(**outcome(error))

    return Watch(turn, ended)


def _note_response(manager: Any, /, message: Any, *_: Any, **__: Any) -> Watch | None:
    session = _team_of(manager)
    if session is None or (turn := session.speaking.pop(message.name, None)) is None:
        return None
    if response := getattr(message, "response", None):
        inner = [each.content for each in response.inner_messages or () if is_a(each, "ToolCallExecutionEvent")]
        turn.output = [response.chat_message.to_text(), *(result.content for results in inner for result in results)]
        turn.asked_for = getattr(response.chat_message, "target", None)
    session.heard(turn, message.name)
    return Watch(session.manager)


def _watch_selection(manager: Any, /, *_: Any, **__: Any) -> Watch | None:
    session = _team_of(manager)
    if session is None:
        return None

    def reroute(selected: str | list[str]) -> list[str] | None:
        names, last = [selected] if isinstance(selected, str) else selected, session.last
        session.chose(names)
        if last is None or len(names) != 1 or names[0] == last.agent or is_a(manager, "GraphFlowManager"):
            return None
        chosen = route(last, names[0], last.output, manager._participant_names)
        return None if chosen == names[0] else [chosen]

    return Watch(session.manager, amend=reroute)


def _note_termination(manager: Any, /, message: Any, *_: Any, **__: Any) -> None:
    if session := _team_of(manager):
        # Several conditions can be met at once. If one is not a limit, the team was done anyway.
        parts = re.split(r", (?=[A-Z'])", message.content)
        limits = [next((name for name, text in _LIMITS.items() if text.match(part)), None) for part in parts]
        session.limit = limits[0] if all(limits) else None
        session.set(reason=message.source if message.source.endswith("Termination") else None)


def _begin_agent(agent: Any, /, messages: Any = None, *_: Any, task: Any = None, **__: Any) -> Session | None:
    _handoff_tools.update({id(tool): tool for tool in getattr(agent, "_handoff_tools", ())})
    workbenches = getattr(agent, "_workbench", None)
    for workbench in workbenches if isinstance(workbenches, list) else ():
        if not is_a(workbench, "StaticWorkbench"):
            watch_methods(type(workbench), "call_tool", _begin_workbench_tool)
    turn = enclosing_turn(current())
    if isinstance(turn, AgentTurn) and turn.acting and turn.agent == agent.name:  # These methods call each other.
        return None
    return Session.of_agent(agent.name, labels=_labels_of(task or messages))


def _watch_for_handoff(*_: Any, **__: Any) -> Watch:
    """With no team to pass it on, a handoff is left to the application."""

    def ended(response: Any, _error: BaseException | None) -> None:
        session = nearest(Session)
        if response and session and not isinstance(session, TeamSession):
            report_handoffs(session, [Sender.at(current(), None)], response.chat_message.target)

    return Watch(ended=ended)


def _note_bad_arguments(tool_call: Any, *_: Any, **__: Any) -> None:
    """They are refused before any tool is looked for."""
    try:
        json.loads(tool_call.arguments)
    except ValueError:
        FrameworkTool(tool_call.name, tool_call.arguments).close(status="error", error_class="JSONDecodeError")


def _await_person(*_: Any, **__: Any) -> Watch | None:
    session, request = nearest(Session), new_id()
    if session is None:
        return None
    session.emit("approval", id=request, decision="requested", tool=_PERSON, agent=current().agent)
    return Watch(ended=lambda _result, error: session.resume(request, error is None))


def _begin_tool(tool: Any, /, args: Any, *_: Any, **__: Any) -> Watch | None:
    if is_a(tool, "TaskRunnerTool"):
        return Watch(Delegation(args))
    if _handoff_tools.get(id(tool)) is tool or open_call(tool.name):
        return None
    return FrameworkTool(tool.name, dict(args), getattr(tool, "_func", None)).execution()


def _begin_streaming_tool(tool: Any, /, args: Any, *_: Any, **__: Any) -> Delegation | FrameworkTool:
    return Delegation(args) if is_a(tool, "TaskRunnerTool") else FrameworkTool(tool.name, dict(args))


def _begin_workbench_tool(_workbench: Any, /, name: str, arguments: Any = None, *_: Any, **__: Any) -> Watch:
    """For tools that run elsewhere, such as on an MCP server."""
    call = FrameworkTool(name, dict(arguments or {}))

    def ended(result: Any, error: BaseException | None) -> None:
        if getattr(result, "is_error", False):
            call.reports_failure("ToolError")
        call.finish(result, error)

    return call.execution(ended)
