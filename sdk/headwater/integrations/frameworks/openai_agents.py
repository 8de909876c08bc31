"""The OpenAI Agents SDK. Its runner is watched directly, so its own tracing may be on or off."""

import contextlib
import copy
import json
from types import ModuleType
from typing import Any

from headwater.core.labels import ids_in, labels_in
from headwater.core.position import activate, current
from headwater.delivery import client
from headwater.integrations.frameworks import openai_agents_tools
from headwater.integrations.frameworks.common.patching import (
    Watch,
    find_class,
    is_a,
    watch_functions,
    watch_methods,
    watched,
)
from headwater.integrations.frameworks.common.sessions import Session, keep_for_resume, take_kept
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import Delegation, nearest, route

_PACKAGE = "agents"
_INVOKER = "_FailureHandlingFunctionToolInvoker"


def hook(module: ModuleType) -> None:
    if not hasattr(module, "AgentRunner"):  # Many applications have an `agents` package of their own.
        return
    watch_methods(module.AgentRunner, "run", _begin_run)
    watch_functions(_PACKAGE, "start_streaming", _begin_streamed_run)
    watch_functions(_PACKAGE, "run_single_turn run_single_turn_streamed resolve_interrupted_turn", _begin_step)
    watch_functions(_PACKAGE, "resolve_run_error_handler_result", _note_limit)
    watch_functions(_PACKAGE, "_invoke_function_tool_with_metadata", _begin_tool)
    watch_methods(find_class(_PACKAGE, _INVOKER), "__call__", _begin_tool_body)
    openai_agents_tools.hook()
    for name in ("TraceImpl", "NoOpTrace"):
        watch_methods(find_class(_PACKAGE, name), "__enter__", _enter_trace)
        watch_methods(find_class(_PACKAGE, name), "__exit__", _exit_trace)


def _labels_of_run(options: dict[str, Any]) -> dict[str, str]:
    config = getattr(options.get("run_config"), "__dict__", options.get("run_config")) or {}
    context = options.get("context") or getattr(options.get("context_wrapper"), "context", None)
    return labels_in(
        config.get("trace_metadata"),
        {"session_id": config.get("group_id"), "app_run_id": config.get("trace_id")},
        {"session_id": getattr(options.get("session"), "__dict__", {}).get("session_id")},
        {"session_id": options.get("conversation_id")},
        ids_in(context),
    )


class RunnerSession(Session):
    def __init__(self, agent: Any, state: Any, options: dict[str, Any]) -> None:
        requests = state.get_interruptions() if is_a(state, "RunState") else []
        kept = [take_kept(f"{_PACKAGE}:{request.call_id}") for request in requests]
        super().__init__(agent.name, run_id=next(filter(None, kept), None), labels=_labels_of_run(options))
        for request in requests:
            decision = state._context.get_approval_status(request.name, request.call_id, existing_pending=request)
            if decision is not None:
                self.resume(request.call_id, decision)

    def finish(self, result: Any, error: BaseException | None) -> None:
        for request in getattr(result, "interruptions", ()) if error is None else ():
            keep_for_resume(f"{_PACKAGE}:{request.call_id}", self.run_id)
            self.pause(request.call_id, tool=request.name, agent=request.agent.name)
        self.close(error)


def _begin_run(_runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> Watch:
    session = RunnerSession(starting_agent, input, options)
    return Watch(session, session.finish)


def _begin_streamed_run(*, streamed_result: Any, starting_agent: Any, **options: Any) -> Watch:
    state = options.get("run_state") if options.get("is_resumed_state") else None
    session = RunnerSession(starting_agent, state, options)

    def ended(_result: Any, error: BaseException | None) -> None:
        session.finish(streamed_result, error or getattr(streamed_result, "_stored_exception", None))

    return Watch(session, ended)


def _begin_step(*args: Any, **kwargs: Any) -> Watch | None:
    """One model call and its tools. An agent's turn lasts until another agent takes a step."""
    session = nearest(RunnerSession)
    if session is None:
        return None
    bindings = next(each for each in (*args, *kwargs.values()) if is_a(each, "AgentBindings"))
    agent = bindings.public_agent
    tools = list(getattr(bindings, "execution_agent", agent).tools)
    turn = session.turn if session.turn and session.turn.agent == agent.name else session.begin_turn(agent.name)

    def ended(step: Any, error: BaseException | None) -> None:
        if error is None and session.turn:
            session.turn.add_output(_substance_of(step))

    def reroute(step: Any) -> None:
        if is_a(step.next_step, "NextStepHandoff"):
            choices = {each.name: each for each in map(_agent_behind, agent.handoffs) if each}
            target = step.next_step.new_agent.name
            if (chosen := route(turn, target, _substance_of(step), choices)) != target:
                step.next_step.new_agent = choices[chosen]

    return Watch(turn, ended, lambda: openai_agents_tools.announce_unwatched(tools), reroute)


def _agent_behind(handoff: Any) -> Any:
    if not is_a(handoff, "Handoff"):
        return handoff
    reference = getattr(handoff, "_agent_ref", None)
    return reference and reference()


def _substance_of(step: Any) -> list[Any]:
    return list(filter(None, map(_substance, step.new_step_items)))


def _substance(item: Any) -> Any:
    if item.type == "message_output_item":
        return [getattr(part, "text", None) for part in item.raw_item.content]
    return item.output if item.type == "tool_call_output_item" else getattr(item.raw_item, "arguments", None)


def _note_limit(*, error_kind: str, **_: Any) -> None:
    """Also reached when a handler turns the limit into an answer, and in a stream, which raises only later."""
    if error_kind == "max_turns" and (session := nearest(RunnerSession)):
        session.limit = "max_turns"


def _begin_tool(*, function_tool: Any, arguments: Any, **_: Any) -> Watch | None:
    if getattr(function_tool, "_is_agent_tool", False):
        return Watch(Delegation(arguments))
    with contextlib.suppress(ValueError):
        arguments = json.loads(arguments or "{}")
    invoker = function_tool.on_invoke_tool
    call = FrameworkTool(function_tool.name, arguments, getattr(invoker, "_get_wrapped_callable", lambda: invoker)())

    def ended(result: Any, error: BaseException | None) -> None:
        if error is None and call.asked and is_a(invoker, _INVOKER):  # Its code was cut off, and has not closed it.
            call.reports_failure("ToolTimeoutError")
        call.finish(getattr(result, "output", None), error)

    if is_a(invoker, _INVOKER):
        return Watch(call, ended)
    # A hand-made tool has nothing between the runner and its code, so the runner is given a watched copy.
    tool = copy.copy(function_tool)
    tool.on_invoke_tool = watched(invoker, lambda *_, **__: call.execution(), is_async=True)
    return Watch(call, ended, kwargs={"function_tool": tool})


def _begin_tool_body(invoker: Any, /, *args: Any, **_: Any) -> Watch | None:
    """The invoker turns exceptions into messages for the model, so a copy of it runs watched code."""
    call = open_call(invoker._function_tool.name)
    if call is None or call.asked:
        return None

    def ended(result: Any, error: BaseException | None) -> None:
        if not is_a(error, "CancelledError"):
            call.finish(result, error)

    watching = copy.copy(invoker)
    watching._invoke_tool_impl = watched(
        invoker._invoke_tool_impl, lambda *_, **__: call.execution(ended), is_async=True
    )
    return Watch(args=(watching, *args))


class _Workflow(Session):
    """The application's own `with trace(...)`, which is how it says that several calls are one task."""

    def __init__(self, trace: Any) -> None:
        labels = labels_in(getattr(trace, "metadata", None), {"session_id": getattr(trace, "group_id", None)})
        super().__init__(trace.name if is_a(trace, "TraceImpl") else client.agent_at(current()), labels=labels)
        self.trace = trace
        self.previous = activate(self)


def _enter_trace(trace: Any, /) -> None:
    if current().run_id is None:
        _Workflow(trace)


def _exit_trace(trace: Any, _kind: object, error: BaseException | None, _traceback: object, /) -> None:
    workflow = nearest(_Workflow)
    if workflow and workflow.trace is trace:
        activate(workflow.previous)
        workflow.close(error)
