"""One HTTP request to a model and its response, apart from any HTTP library."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from headwater.core.position import Position, current
from headwater.core.safety import report_failure

Api = Literal["chat", "responses", "anthropic", "compaction", "gemini", "converse", "invoke", "embeddings"]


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
    model: str | None = None  # The one that was asked for.
    streamed: bool = False
    is_retrieval: bool = False  # It only asks how a response that was begun earlier is getting on.

    @property
    def is_replayable(self) -> bool:
        return self.api in ("chat", "responses", "anthropic") and not self.is_retrieval

    @property
    def attempt(self) -> int:
        """1 for a first try. The OpenAI, Anthropic and AWS clients number their own retries."""
        retries = self.request.headers.get("x-stainless-retry-count", "")
        if retries.isdecimal():
            return int(retries) + 1
        found = re.search(r"attempt=(\d+)", self.request.headers.get("amz-sdk-request", ""))
        return int(found[1]) if found else 1

    def tell(self, method: str, *args: Any) -> None:
        for listener in self.listeners:
            try:
                getattr(listener, method)(*args)
            except Exception as error:
                report_failure(f"{type(listener).__name__}.{method}", error)

    @contextlib.contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise

    def end(self, error: BaseException | None) -> None:
        if not self.ended:
            self.ended = True
            self.tell("on_end", error)
