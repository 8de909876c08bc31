"""One HTTP request to a model and its response, apart from any HTTP library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from headwater.core.position import Position, current
from headwater.core.safety import report_failure

Api = Literal["chat", "responses", "anthropic"]


class Listener(Protocol):
    """Hears one response. If a method raises, that is logged and the application carries on."""

    def on_response(self, status: int, headers: Mapping[str, str]) -> None: ...

    def on_chunk(self, data: bytes) -> None:
        """A piece of the body, decompressed, as it arrives."""

    def on_end(self, error: BaseException | None) -> None:
        """Called once. `error` is None if the body was read to its end, and GeneratorExit if it was closed before."""


@dataclass(frozen=True)
class Reply:
    """A response that takes the network's place. An exception from `chunks` reaches the client in mid-body."""

    chunks: Iterable[bytes | float]  # A number is a pause, in seconds.
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "application/json"})


@dataclass
class Exchange:
    api: Api
    body: dict[str, Any]
    request: Any  # The HTTP library's own. Its headers hold credentials.
    position: Position = field(default_factory=current)
    listeners: list[Listener] = field(default_factory=list)
    ended: bool = False

    @property
    def streamed(self) -> bool:
        return self.body.get("stream") is True

    @property
    def attempt(self) -> int:
        """1 for a first try. The OpenAI and Anthropic clients number their own retries."""
        retries = self.request.headers.get("x-stainless-retry-count", "")
        return int(retries) + 1 if retries.isdecimal() else 1

    def tell(self, method: str, *args: Any) -> None:
        for listener in self.listeners:
            try:
                getattr(listener, method)(*args)
            except Exception as error:
                report_failure(f"{type(listener).__name__}.{method}", error)

    def end(self, error: BaseException | None) -> None:
        if not self.ended:
            self.ended = True
            self.tell("on_end", error)
