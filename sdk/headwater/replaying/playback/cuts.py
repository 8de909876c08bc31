"""What a replay can put in a decision's place."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from headwater.replaying.format.recordings import Decision
from headwater.replaying.format.shapes.base import FIELDS, tool_use


class Cut:
    def check(self, decision: Decision) -> None:
        """Raises ValueError if this cannot take that decision's place."""

    def _require(self, kind: str, decision: Decision) -> None:
        if decision.kind != kind:
            raise ValueError(f"{type(self).__name__} stands in for a {kind} call, and {decision} is not one")


class ModelAnswer(Cut):
    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = dict(fields)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r:.60}' for name, value in self.fields.items())})"

    @property
    def api_fields(self) -> dict[str, Any]:
        """`content` is what two of the APIs call the text."""
        return {"text" if name == "content" else name: value for name, value in self.fields.items()}

    def check(self, decision: Decision) -> None:
        self._require("model", decision)
        if not decision.is_http:
            return
        fields = self.api_fields
        if unknown := fields.keys() - set(FIELDS):
            raise ValueError(f"a model's answer has no {min(unknown)!r}; it has {', '.join(FIELDS)}")
        if not isinstance(fields.get("text") or "", str):
            raise ValueError("the text of a model's answer must be a string")
        for call in fields.get("tool_calls") or ():
            tool_use(call, "")


class MockResponse(ModelAnswer):
    """The model gives this answer: any of `text`, `tool_calls`, `finish_reason`, `model` and `usage`.

    With a `status` of 400 or more it fails, with `text` as the message. `body` is a whole response in the provider's
    own shape, or the very value that a `headwater.model` function returns.
    """

    def __init__(
        self,
        text: str | Mapping[str, Any] | None = None,
        *,
        tool_calls: Iterable[Any] | None = None,
        status: int = 200,
        body: Any = None,
        **fields: Any,
    ) -> None:
        if isinstance(text, Mapping):
            body, text = dict(text), None
        given = {"text": text, "tool_calls": None if tool_calls is None else list(tool_calls), **fields}
        super().__init__({name: value for name, value in given.items() if value is not None})
        self.status, self.body = status, body


class FixedResponse(MockResponse):
    """The model answers with this text and nothing else."""

    def __init__(self, text: str) -> None:
        super().__init__(text)


class PartialResponse(ModelAnswer):
    """The recorded answer, with these fields replaced."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(fields)

    def check(self, decision: Decision) -> None:
        super().check(decision)
        if decision.output is None or (decision.is_http and decision.output["status"] >= 300):
            raise ValueError(f"{decision} has no answer to change: use MockResponse")


@dataclass(frozen=True)
class ToolResult(Cut):
    """The tool of this name returns this value. For a generator, the value is its items."""

    name: str
    value: Any

    def check(self, decision: Decision) -> None:
        self._require("tool", decision)
        if decision.name != self.name:
            raise ValueError(f"{decision} is not a call of {self.name!r}")
        if decision.via == "block":
            raise ValueError(f"{decision} is a `with` block, which cannot be skipped: decorate a function instead")


@dataclass(frozen=True)
class ToolError(Cut):
    """The tool raises this. Text becomes a RuntimeError."""

    error: BaseException | type[BaseException] | str

    def check(self, decision: Decision) -> None:
        self._require("tool", decision)

    def exception(self) -> BaseException:
        if isinstance(self.error, type):
            return self.error()
        return self.error if isinstance(self.error, BaseException) else RuntimeError(self.error)


@dataclass(frozen=True)
class RoutingDecision(Cut):
    """The handoff that followed the decision goes to this agent or node."""

    next_node: str


@dataclass(frozen=True)
class ContextTruncation(Cut):
    """The call meets a context window of this size: it fails as the provider would, until its prompt fits."""

    max_tokens: int

    def check(self, decision: Decision) -> None:
        self._require("model", decision)
        if self.max_tokens < 1:
            raise ValueError("max_tokens must be at least 1")


@dataclass(frozen=True)
class Live(Cut):
    """This one decision runs for real."""
