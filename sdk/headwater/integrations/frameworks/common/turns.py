"""Agents' turns, and the handoffs between them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from headwater.core.position import Position, current, new_id
from headwater.delivery import client
from headwater.delivery.encoding import short_hash
from headwater.integrations.frameworks.common.tools import FrameworkTool
from headwater.tracing import interception
from headwater.tracing.content import BYTES_PER_TOKEN, canonical, describe
from headwater.tracing.spans import Span, Turn

P = TypeVar("P", bound=Position)


def nearest(kind: type[P]) -> P | None:
    return next((each for each in current().lineage() if isinstance(each, kind)), None)


def name_from_caller() -> str:
    """For an agent that has no name: that of the node, tool or `headwater.agent` that runs it."""
    for around in current().lineage():
        if isinstance(around, FrameworkTool):
            return around.name
        if isinstance(around, Turn) and around.agent:
            return around.agent
    return client.settings().agent or "agent"


class Sender(NamedTuple):
    """An agent that has work to pass on. It holds no content, so it can be kept while a run is paused."""

    agent: str | None
    span_id: str | None
    payload_fields: dict[str, Any]

    @classmethod
    def at(cls, position: Position, payload: Any) -> "Sender":
        fields = (
            {} if payload is None or (isinstance(payload, list) and not payload) else describe("payload", payload) or {}
        )
        if fields:
            fields["payload_tokens"] = max(1, fields["payload_bytes"] // BYTES_PER_TOKEN)
        return cls(position.agent, position.span_id, fields)

    def after(self, progress: Any) -> "Sender":
        """The same words after other work are no repeat, so that work goes into the payload's hash."""
        if not progress or "payload_hash" not in self.payload_fields:
            return self
        digest = short_hash(canonical([self.payload_fields["payload_hash"], progress]))
        return self._replace(payload_fields={**self.payload_fields, "payload_hash": digest})

    def position_in(self, around: Position) -> Position:
        return Position({**around.labels, "agent": self.agent, "parent_id": self.span_id}, around)


class Delegation(Span):
    """Inside a tool that is known to do nothing but run another agent. It is a handoff, and no call."""

    def __init__(self, request: Any) -> None:
        around = current()
        super().__init__(around, {}, {})
        self.labels, self.request = around.labels, request

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        pass


def report_handoffs(span: Span, senders: Iterable[Sender], receiver: str | None) -> None:
    """One handoff from each other agent, however many of its branches join here."""
    for sender in {each.agent: each for each in senders if each.agent != receiver}.values():
        ids = {"span_id": new_id(), "parent_id": sender.span_id}
        span.emit("handoff", agent=sender.agent, to_agent=receiver, **ids, **sender.payload_fields)


def route(position: Position, receiver: str, payload: Any, choices: Iterable[str]) -> str:
    """Where a replay wants a handoff to go. Ask only where the framework can still be steered."""
    chosen = interception.ask_handoff(position, receiver, payload)
    return chosen if chosen in choices else receiver


class AgentTurn(Turn):
    """A turn that knows who passed work to it.

    A graph's node may be an agent or mere plumbing. Its turn is opened with `acting=False`, and is reported only
    if it goes on to act or fails. Otherwise the work passes through it, from the agent before to the agent after.
    """

    def __init__(self, agent: str, parent: Position, senders: Iterable[Sender] = (), *, acting: bool = True) -> None:
        super().__init__(agent, parent=parent)
        self.senders = list(senders)
        self.acting = False
        self.hosting = False  # It ran other agents, which report their own failures.
        self.output: Any = None  # What it hands on, free of ids and times, so that a loop shows as a repeat.
        self._own_earlier: list[str | None] = []
        if acting:
            self.act()

    def act(self) -> None:
        self.acting = True
        senders, self.senders = self.senders, []
        self._own_earlier += [each.payload_fields.get("payload_hash") for each in senders if each.agent == self.agent]
        report_handoffs(self, senders, self.agent)
        for around in self.lineage():
            if isinstance(around, FrameworkTool) and around.agent != self.agent:
                around.become_handoff()
                break

    @property
    def has_event(self) -> bool:
        return self.acting

    def outgoing(self) -> list[Sender]:
        if self.acting:
            return [Sender.at(self, self.output).after(self._own_earlier)]
        return [each.after(self.output) for each in self.senders]

    def add_output(self, parts: list[Any]) -> None:
        self.output = self.output or []
        self.output.extend(parts)

    def note_model_call(self, configuration: Mapping[str, Any]) -> None:
        self.act()
        super().note_model_call(configuration)

    def _report(self, fields: dict[str, Any], type: str | None = None) -> None:
        if self.acting or (fields.get("status") == "error" and not self.hosting):
            super()._report(fields, type)
