"""Google's Agent Development Kit: runners, agents of every kind, and their tools."""

from types import ModuleType
from typing import Any

from headwater.core.labels import labels_in
from headwater.integrations.frameworks.common.patching import Watch, is_a, since, watch_classes, watch_methods
from headwater.integrations.frameworks.common.sessions import Session
from headwater.integrations.frameworks.common.tools import FrameworkTool, open_call
from headwater.integrations.frameworks.common.turns import Delegation, Sender


def hook_runners(module: ModuleType) -> None:
    watch_methods(module.Runner, "run_async", since(2, _RunnerSession))


def hook_agents(module: ModuleType) -> None:
    watch_methods(module.BaseAgent, "run_async", since(2, _AgentSession))


def hook_tools(module: ModuleType) -> None:
    watch_classes(module.BaseTool, lambda kind: watch_methods(kind, "run_async", since(2, _begin_tool)))


class _RunnerSession(Session):
    relays = True

    def __init__(self, runner: Any, /, *_: Any, run_config: Any = None, **options: Any) -> None:
        given = {name: options.get(name) for name in ("user_id", "session_id")}
        given["app_run_id"] = options.get("invocation_id")
        super().__init__(runner.agent.name, labels=labels_in(given, getattr(run_config, "custom_metadata", None)))


class _AgentSession(Session):
    """An agent with no model of its own, such as a `SequentialAgent`, only passes work on."""

    def __init__(self, agent: Any, /, parent_context: Any) -> None:
        super().__init__(agent.name)
        self._events, self._first = parent_context.session.events, len(parent_context.session.events)
        self._branches: list[Sender] | None = [] if is_a(agent, "ParallelAgent") else None
        self.become_turn(agent.name, acting=is_a(agent, "LlmAgent"))

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        if self.turn and self.turn.acting:
            own = [event for event in self._events[self._first :] if event.author == self.name and event.content]
            self.turn.output = [_substance(part) for event in own for part in event.content.parts or ()]
        elif self.turn and self._branches:
            self.turn.senders = self._branches
        super()._report(fields, type)
        if isinstance(around := self._session_around, _AgentSession) and around._branches is not None:
            around._branches += self.senders


def _substance(part: Any) -> Any:
    if call := part.function_call:
        return [call.name, call.args]
    return part.function_response.response if part.function_response else part.text


def _begin_tool(tool: Any, /, *, args: Any, **_: Any) -> Watch | None:
    if is_a(tool, "AgentTool"):
        return Watch(Delegation(args))
    if tool.name == "transfer_to_agent" or open_call(tool.name):
        return None
    call = FrameworkTool(tool.name, args, getattr(tool, "func", None))

    def ended(result: Any, error: BaseException | None) -> None:
        # How it tells the model that the arguments would not do.
        if isinstance(result, dict) and str(result.get("error")).startswith(f"Invoking `{tool.name}()` failed"):
            call.reports_failure("ValidationError")
        call.finish(result, error)

    return call.execution(ended)
