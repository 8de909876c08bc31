"""One request to a destination. Its URL is a secret, so no error and no log line quotes it."""

import asyncio
import logging
from collections.abc import Mapping
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from functools import cache
from typing import NamedTuple

import httpx
import msgspec

TIMEOUT = 10.0
MAX_REPLY_BYTES = 8 * 1024 * 1024

_tls_context = cache(httpx.create_ssl_context)
# httpx logs each request's whole URL.
_delivering = ContextVar("delivering", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _delivering.get())


class Reply(NamedTuple):
    status: int
    # The destination's own clock, rounded down to a second.
    date: float | None = None
    retry_after: float = 0.0
    body: bytes = b""


class Undelivered(Exception):
    """Says why, in words that are safe to log. `reply` is None if there was no answer."""

    def __init__(self, problem: str, reply: Reply | None = None) -> None:
        super().__init__(problem)
        self.reply = reply

    @property
    def is_refusal(self) -> bool:
        """The message itself was at fault, so the same one will never be taken."""
        return self.reply is not None and self.reply.status in (400, 413, 422)


async def request(
    method: str,
    url: str | httpx.URL,
    body: object = None,
    *,
    headers: Mapping[str, str] | None = None,
    follow_redirects: bool = False,
    read: bool = False,
    timeout: float = TIMEOUT,
) -> Reply:
    """Send `body` as JSON, unless it is bytes of JSON already. Raises Undelivered unless the answer is a 2xx."""
    _delivering.set(True)
    content = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
    headers = {**({} if content is None else {"content-type": "application/json"}), **(headers or {})}
    try:
        # httpx's own timeouts apply to each read, so a server that trickles would never meet them.
        async with (
            asyncio.timeout(timeout),
            httpx.AsyncClient(verify=_tls_context(), timeout=None, follow_redirects=follow_redirects) as client,
            client.stream(method, url, content=content, headers=headers) as response,
        ):
            # A redirect that turned a POST into a GET has lost the message.
            answer = response if response.request.method == method else response.history[0]
            reply = _reply(answer, await _read(response) if read else b"")
    except TimeoutError:
        raise Undelivered(f"no answer within {timeout:g}s") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        raise Undelivered("not an http or https URL") from None
    except (httpx.HTTPError, OSError) as error:
        raise Undelivered(str(error) or type(error).__name__) from None
    if not answer.is_success:
        raise Undelivered(f"HTTP {reply.status}", reply)
    return reply


async def _read(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise Undelivered(f"the answer is over {MAX_REPLY_BYTES} bytes")
    return bytes(body)


def _reply(response: httpx.Response, body: bytes) -> Reply:
    date, wait = _http_date(response.headers.get("date", "")), response.headers.get("retry-after", "")
    try:
        retry_after = float(wait)
    except ValueError:
        retry_after = until - date if date and (until := _http_date(wait)) else 0.0
    return Reply(response.status_code, date, retry_after, body)


def _http_date(text: str) -> float | None:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return None
