"""What the hooks in libraries other than httpx share."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote, urlsplit

from headwater.core.safety import harmless
from headwater.integrations.models.observer import begin_exchange
from headwater.integrations.models.routes import is_candidate
from headwater.tracing.exchange import Exchange


@harmless
def begin(method: str, url: object, headers: Mapping[str, Any] | None, body: object) -> Exchange | None:
    """`body` is the bytes or text that is sent, or a function that gives them."""
    parts = urlsplit(str(url))
    method, path = method.upper(), unquote(parts.path)
    if not is_candidate(method, path):
        return None
    content = body() if callable(body) else body
    request = SimpleNamespace(
        method=method,
        url=SimpleNamespace(host=parts.hostname or "", path=path),
        headers={
            name.lower(): value.decode("latin-1") if isinstance(value, bytes) else value
            for name, value in dict(headers or {}).items()
        },
        content=content if isinstance(content, bytes | bytearray | str) else b"",
    )
    return begin_exchange(request)


class Tee:
    """Stands in for a response's body. The call ends, at the latest, when the application lets go of this."""

    def __init__(self, body: Any, exchange: Exchange) -> None:
        self._body, self._exchange = body, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def _copy(self, data: bytes, is_last: bool) -> None:
        if data:
            self._exchange.tell("on_chunk", data)
        if is_last:
            self._exchange.end(None)

    def __del__(self) -> None:
        self._exchange.end(GeneratorExit())
