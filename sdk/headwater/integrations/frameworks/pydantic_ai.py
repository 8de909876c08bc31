"""Pydantic AI. Every way of running an agent goes through `Agent.iter`."""

import contextlib
import functools
import inspect
from types import ModuleType
from typing import Any

from headwater.core.labels import ids_in, labels_in
from headwater.core.position import Position, activate
from headwater.core.safety import harmless
from headwater.integrations.frameworks.common.patching import Watch, is_a, since, watch_methods
from headwater.integrations.frameworks.common.sessions import Session, keep_for_resume, take_kept
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import name_from_caller
from headwater.tracing import unknown_tools

_PACKAGE = "pydantic_ai"


def hook_agents(module: ModuleType) -> None:
    original = module.Agent.iter

    @functools.wraps(original)
    def iterate(agent: Any, /, *args: Any, **options: Any) -> "_WatchedRun":
        if options.get("infer_name", True) and agent.name is None:
            # It looks for its own name among its caller's variables, and the caller would now be ours.
            harmless(lambda frame: agent._infer_name(frame))(inspect.currentframe())
        return _WatchedRun(original(agent, *args, **options), agent, options)

    module.Agent.iter = iterate


def hook_tools(module: ModuleType) -> None:
    watch_methods(module.ToolManager, "execute_tool_call", since(2, _begin_tool))
    watch_methods(module.ToolManager, "_raw_execute", _begin_tool_body)


class _AgentSession(Session):
    """Its run begins once the agent has worked out which conversation this is."""

    def __init__(self, agent: Any, options: dict[str, Any]) -> None:
        given = {"user_id": options.get("user_id"), "app_run_id": options.get("run_id")}
        named = options.get("conversation_id")
        given["session_id"] = None if named == "new" else named
        labels = labels_in(given, options.get("metadata"), ids_in(options.get("deps")))
        super().__init__(agent.name or name_from_caller(), started=False, labels=labels)
        self._decisions = getattr(options.get("deferred_tool_results"), "approvals", {})
        self._agent_run: Any = None

    @harmless
    def begin(self, agent_run: Any) -> None:
        self._agent_run = agent_run
        own = {"session_id": getattr(agent_run, "conversation_id", None)}
        self._found_labels = labels_in(self._found_labels, getattr(agent_run, "metadata", None), own)
        self.learn(self._found_labels)
        kept = [take_kept(f"{_PACKAGE}:{request}") for request in self._decisions]
        self.start(next(filter(None, kept), None))
        self.become_turn(self.name)
        for request, decision in self._decisions.items():
            self.resume(request, decision is not False and not is_a(decision, "ToolDenied"))

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        output = getattr(getattr(self._agent_run, "result", None), "output", None)
        self._agent_run = None
        if is_a(output, "DeferredToolRequests"):
            for request in getattr(output, "approvals", ()):
                keep_for_resume(f"{_PACKAGE}:{request.tool_call_id}", self.run_id)
                self.pause(request.tool_call_id, tool=request.tool_name)
        elif self.turn:
            self.turn.output = output
        super()._report(fields, type)


class _WatchedRun:
    def __init__(self, manager: Any, agent: Any, options: dict[str, Any]) -> None:
        self._manager, self._open = manager, functools.partial(harmless(since(2, _AgentSession)), agent, options)
        self._session: _AgentSession | None = None
        self._previous: Position | None = None

    async def __aenter__(self) -> Any:
        self._session = self._open()
        if self._session:
            self._previous = activate(self._session)  # Now, since entering starts tasks that inherit it.
        try:
            agent_run = await self._manager.__aenter__()
        except BaseException as error:
            self._close(error)
            raise
        if self._session:
            self._session.begin(agent_run)
        return agent_run

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> Any:
        try:
            is_recovered = await self._manager.__aexit__(kind, error, traceback)
        except BaseException as raised:
            self._close(raised)
            raise
        self._close(None if is_recovered else error)
        return is_recovered

    def _close(self, error: BaseException | None) -> None:
        if self._session:
            activate(self._previous)
            self._session.close(error)


def _begin_tool(_manager: Any, /, validated: Any, *_: Any, **__: Any) -> Watch:
    request, arguments = validated.call, validated.call.args
    with contextlib.suppress(ValueError, AssertionError):
        arguments = request.args_as_dict()
    call = FrameworkTool(request.tool_name, arguments)
    if validated.tool is None:
        call.reports_failure(unknown_tools.ERROR_CLASS)

    return Watch(call, call.finish)


def _begin_tool_body(_manager: Any, /, validated: Any, *_: Any, **__: Any) -> Watch | None:
    call = open_call(validated.call.tool_name)
    if call is None or call.asked:
        return None
    return call.execution()
