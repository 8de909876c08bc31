"""Post events to `headwater serve`."""

import encodings.idna  # noqa: F401  (Sockets would import it later, on the sender's thread.)
import http.client
import math
import time
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import orjson

from headwater.delivery.transports import TooLargeError, UnavailableError

ROUTE = "/v1/events"
TIMEOUT_SECONDS = 10
MAX_RETRY_AFTER_SECONDS = 60
_MAX_REPLY_BYTES = 2**20


class HttpTransport:
    def __init__(self, url: str, token: str | None) -> None:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("the URL must look like http://HOST:PORT or https://HOST")
        if token and not (token.isascii() and token.strip().isprintable()):
            raise ValueError("the token must be printable ASCII")
        connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._connection = connect(parts.hostname, parts.port or connect.default_port, timeout=TIMEOUT_SECONDS)
        self._path = parts.path.rstrip("/").removesuffix(ROUTE) + ROUTE
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"

    def send(self, lines: list[bytes]) -> list[str]:
        """Redirects are not followed, so the token goes to no other host."""
        try:
            self._connection.request("POST", self._path, b"".join(lines), self._headers)
            response = self._connection.getresponse()
            reply = response.read(_MAX_REPLY_BYTES)
        except Exception:
            self.close()
            raise
        if response.status >= 300 or not response.isclosed():
            self.close()
        if response.status < 300:
            return _reasons(reply)[: len(lines)]
        if response.status == 413:
            raise TooLargeError
        if response.status in (400, 422):
            return (_reasons(reply) or [f"HTTP {response.status}"])[:1] * len(lines)
        hint = "; check HEADWATER_WRITE_TOKEN" if response.status in (401, 403) else ""
        raise UnavailableError(f"HTTP {response.status}{hint}", _retry_after(response.getheader("Retry-After")))

    def close(self) -> None:
        self._connection.close()


def _reasons(reply: bytes) -> list[str]:
    try:
        return [str(item["reason"]) for item in orjson.loads(reply)["rejected"]]
    except (ValueError, KeyError, TypeError):
        return []


def _retry_after(header: str | None) -> float | None:
    if not header:
        return None
    try:
        seconds = float(header)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(header).timestamp() - time.time()
        except ValueError:
            return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if math.isfinite(seconds) and seconds > 0 else None
