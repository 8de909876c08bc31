"""The seam at which model calls, tool calls and handoffs can be watched, or answered without being made."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from headwater.core.position import Position
    from headwater.tracing.exchange import Exchange, Reply
    from headwater.tracing.spans import Run, ToolCall

T = TypeVar("T")

# Rises when hooks are added that give a program's calls new agents, or see new tools.
HOOKS_VERSION = 2


@dataclass(frozen=True)
class Answer:
    """What a tool returns without being run. For a generator, the items that it yields."""

    value: Any
    # For a call whose `is_async` is set: awaited before it returns, or after its last item.
    stall: Callable[[], Awaitable[None]] | None = None


class Interceptor:
    """Each method is called on the caller's thread before the real thing, and returns None to let that happen.

    Every interceptor sees every call, and the first answer wins. An exception raised here reaches the
    application, as the call's own would, so guard whatever only watches with `safety.harmless`.
    """

    def model_call(self, exchange: "Exchange") -> "Reply | None":
        """To watch the response, append to `exchange.listeners`."""
        return None

    def tool_call(self, call: "ToolCall") -> Answer | None:
        """To watch `call.result` and `call.error`, append to `call.on_close`. Not called for a `with` block."""
        return None

    def tool_block(self, call: "ToolCall") -> None:
        """A `with` block, which can be watched or refused, but not answered."""

    def unwatched_tool(self, name: str) -> None:
        """A framework's tool whose calls can be neither watched nor answered. Raise to keep it from running."""

    def run_started(self, run: "Run") -> None:
        """Must not raise."""

    def run_called(
        self, run: "Run", function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        """The run that has just started is this call of a decorated function. Must not raise."""

    def hooks_version(self) -> int:
        """Later hooks than these rest, so that calls look as they did to the release that recorded them."""
        return HOOKS_VERSION

    def handoff(self, position: "Position", to_agent: str, payload: Any) -> str | None:
        """Return another agent to send the work there."""
        return None


interceptors: list[Interceptor] = []
# The functions that start runs, by module and name. A replay calls no others.
entry_points: dict[tuple[str, str], Callable[..., Any]] = {}


def _first(answers: list[T | None]) -> T | None:
    return next((answer for answer in answers if answer is not None), None)


def ask_model_call(exchange: "Exchange") -> "Reply | None":
    return _first([each.model_call(exchange) for each in tuple(interceptors)])


def ask_tool_call(call: "ToolCall") -> Answer | None:
    return _first([each.tool_call(call) for each in tuple(interceptors)])


def wants_hooks_of(version: int) -> bool:
    return all(each.hooks_version() >= version for each in tuple(interceptors))


def announce_unwatched_tool(name: str) -> None:
    for each in tuple(interceptors):
        each.unwatched_tool(name)


def ask_handoff(position: "Position", to_agent: str, payload: Any) -> str:
    return _first([each.handoff(position, to_agent, payload) for each in tuple(interceptors)]) or to_agent
