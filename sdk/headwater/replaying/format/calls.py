"""A call that is about to be made, described alike for recording and for matching."""

from dataclasses import dataclass
from typing import Any, Self

from headwater.core.position import NOWHERE, Position
from headwater.delivery import client
from headwater.replaying.format.recordings import describe_call, is_http
from headwater.replaying.format.values import encode
from headwater.tracing.exchange import Exchange
from headwater.tracing.spans import UNSET, ToolCall

_MIN_KEY_LENGTH = 16  # Local servers are given keys such as `ollama`.


@dataclass(frozen=True)
class Call:
    kind: str
    name: str
    via: str
    agent: str | None
    input: Any
    is_retry: bool = False  # One of the model client's own.

    @classmethod
    def to_model(cls, exchange: Exchange) -> Self:
        name = str(exchange.body.get("model", ""))
        # The body was parsed for this call alone, so it needs no copy.
        return cls("model", name, exchange.api, agent_of(exchange.position), exchange.body, exchange.attempt > 1)

    @classmethod
    def to_function(cls, call: ToolCall) -> Self:
        arguments = None if call.args is UNSET else encode(call.args, as_input=True)
        return cls(call.kind, call.name, call.form, agent_of(call), arguments)

    @property
    def is_http(self) -> bool:
        return is_http(self.via)

    def __str__(self) -> str:
        return describe_call(self.kind, self.name, self.agent)


def agent_of(position: Position) -> str | None:
    """An agent that is named after the program would have another name under a test runner."""
    return None if position.agent == client.agent_at(NOWHERE) else position.agent


def credentials_of(exchange: Exchange) -> list[str]:
    """The request's own keys, so that they are known if they turn up in a prompt or an error."""
    values = (exchange.request.headers.get(name, "") for name in ("authorization", "x-api-key", "api-key"))
    return [key for value in values if len(key := value.rpartition(" ")[2]) >= _MIN_KEY_LENGTH]
