"""LangChain: tools, chains and the classic AgentExecutor. `create_agent` builds a graph, and is captured as one."""

from types import ModuleType
from typing import Any

from headwater.core.labels import labels_in
from headwater.core.position import current
from headwater.delivery import client
from headwater.integrations.frameworks.common.patching import Watch, find_class, is_a, labelling, watch_methods
from headwater.integrations.frameworks.common.sessions import Session
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import AgentTurn, name_from_caller, nearest
from headwater.integrations.frameworks.langgraph import NodeTurn, labels_of_config
from headwater.tracing import unknown_tools
from headwater.tracing.interception import wants_hooks_of
from headwater.tracing.spans import UNSET, enclosing_turn

_HANDOFF_METADATA = "__handoff_destination"  # On the tools of langgraph-supervisor and langgraph-swarm.


def hook_tools(module: ModuleType) -> None:
    watch_methods(module.BaseTool, "run arun", _begin_tool)


def hook_chains(module: ModuleType) -> None:
    for name in ("RunnableSequence", "RunnableParallel"):
        watch_methods(getattr(module, name, None), "invoke ainvoke stream astream", _begin_chain)


def hook_models(module: ModuleType) -> None:
    watch_methods(module.BaseChatModel, "generate agenerate stream astream", _note_model_call)


def hook_executor(module: ModuleType) -> None:
    watch_methods(module.AgentExecutor, "_call _acall", _begin_executor)
    watch_methods(module.AgentExecutor, "_should_continue", _watch_executor_limit)
    iterator = find_class(module.__name__.partition(".")[0], "AgentExecutorIterator")
    watch_methods(iterator, "__iter__ __aiter__", lambda steps: _begin_executor(steps.agent_executor))


def _begin_tool(tool: Any, /, tool_input: Any, *_: Any, tool_call_id: str | None = None, **__: Any) -> Watch | None:
    if _HANDOFF_METADATA in (tool.metadata or {}) or open_call(tool.name):
        return None
    if is_a(tool, "InvalidTool") and wants_hooks_of(2):  # The classic executor runs it in place of one that it lacks.
        missing = FrameworkTool(tool_input["requested_tool_name"], UNSET)
        missing.reports_failure(unknown_tools.ERROR_CLASS)
        return Watch(missing, missing.finish)
    # `run` turns some exceptions into messages, so results and errors are taken from beneath it.
    watch_methods(type(tool), "_run _arun", _begin_tool_body)
    if isinstance(tool_input, dict) and hasattr(tool, "_filter_injected_args"):
        tool_input = tool._filter_injected_args(tool_input)
    position = current()
    if isinstance(position, NodeTurn):
        position = position.caller_of_tool(asked_by_model=tool_call_id is not None)
    functions = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    call = FrameworkTool(tool.name, tool_input, *functions, parent=position)

    def ended(result: Any, error: BaseException | None) -> None:
        if error is None and not call.asked and tool.handle_validation_error:  # Refused in words, not by raising.
            call.reports_failure("ValidationError")
        call.finish(result, error)

    return Watch(call, ended)


def _begin_tool_body(tool: Any, /, *_: Any, **__: Any) -> Watch | None:
    call = open_call(tool.name)
    if call is None or call.asked:
        return None

    def ended(result: Any, error: BaseException | None) -> None:
        if any(_goes_elsewhere(each) for each in (result if isinstance(result, list) else [result])):
            call.become_handoff()
        elif is_a(result, "ToolMessage") and result.status == "error":
            call.reports_failure("ToolError")
        call.finish(result, error)

    return call.execution(ended)


def _goes_elsewhere(result: Any) -> bool:
    return is_a(result, "Command") and getattr(result, "goto", None) not in (None, (), [], "__end__")


def _note_model_call(*_: Any, metadata: Any = None, **__: Any) -> Watch | None:
    """A node that calls a model is an agent, also where the model's own traffic is not captured."""
    if isinstance(turn := enclosing_turn(current()), AgentTurn):
        turn.act()
    return labelling(labels_in(metadata))


def _begin_chain(chain: Any, /, input: Any = None, config: Any = None, *_: Any, **__: Any) -> Session | None:
    position = current()
    if nearest(Session) or enclosing_turn(position):
        return None
    name = (config or {}).get("run_name") or chain.name
    if name is None and position.run_id:
        position.learn(labels_of_config(config))
        return None
    return Session.of_agent(name or client.agent_at(position), acting=False, labels=labels_of_config(config))


def _begin_executor(executor: Any, /, *_: Any, run_manager: Any = None, **__: Any) -> Session:
    labels = labels_in(getattr(run_manager, "metadata", None), executor.metadata)
    return Session.of_agent(executor.name or name_from_caller(), labels=labels)


def _watch_executor_limit(*_: Any, **__: Any) -> Watch:
    def ended(going_on: Any, error: BaseException | None) -> None:
        if not going_on and error is None and (session := nearest(Session)):
            session.limit = "max_iterations"

    return Watch(ended=ended)
