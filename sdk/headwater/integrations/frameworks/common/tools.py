"""Calls of frameworks' tools."""

from collections.abc import Callable
from typing import Any

from headwater.core.position import Position, current
from headwater.integrations.frameworks.common.patching import Watch
from headwater.tracing import interception
from headwater.tracing.interception import Answer
from headwater.tracing.spans import ToolCall

# The methods that hold the body of a tool written as a class.
_BODY_NAMES = frozenset({"_run", "_arun", "run"})


class FrameworkTool(ToolCall):
    """A call that may be watched twice: around the framework's checks, and around the tool's own code."""

    def __init__(self, name: str, args: Any, *functions: object, parent: Position | None = None) -> None:
        super().__init__(name, args, parent=parent)
        self.aliases = _BODY_NAMES | {self.name, *(getattr(each, "__name__", self.name) for each in functions)}
        self.asked = False
        self._is_handoff = False

    def execution(self, finish: Callable[[Any, BaseException | None], object] | None = None) -> Watch:
        """Watch the tool's own code, which a replay may answer for."""
        return Watch(self, finish or self.finish, self._ask)

    def finish(self, result: Any, error: BaseException | None) -> None:
        if error is None and not self.closed:
            self.result = result
        self.close(error)

    def reports_failure(self, error_class: str) -> None:
        """For a failure that was returned, not raised."""
        self.set(status="error", error_class=error_class)

    def become_handoff(self) -> None:
        """The tool runs an agent or goes to one, so it is reported as a call only if it fails or is risky.

        The interceptors, which were asked about it, are still told how it ended.
        """
        self._is_handoff = True
        self._wait.close()

    def _ask(self) -> Answer | None:
        self.asked = True
        return interception.ask_tool_call(self)

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        if not self._is_handoff or fields.get("status") == "error" or "impact" in fields:
            super()._report(fields, type)


def open_call(name: str) -> FrameworkTool | None:
    """The call of this tool that the caller is directly inside, as when one framework adapts another's tool."""
    call = current()
    return call if isinstance(call, FrameworkTool) and call.name == name and not call.closed else None
