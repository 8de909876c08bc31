"""Who may ask what: tokens, and the host and origin checks that keep other sites' pages out."""

import base64
import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater_pipeline.web.replies import Json

# Other sites load the chart element's script, which holds no data, with a tag that cannot send a token.
_OPEN_PATHS = ("/healthz", "/readyz", "/static/headwater-live.js")
_READING = ("GET", "HEAD")
_SAFE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


@dataclass(frozen=True, repr=False)
class Access:
    """GET and HEAD need the read token, and every other method the write token. None leaves that side open."""

    read_token: str | None = None
    write_token: str | None = None
    hosts: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SAFE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = None if scope["path"] in _OPEN_PATHS else self._refusal(scope["method"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_safely)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        reading = method in _READING
        needed = self._access.read_token if reading else self._access.write_token
        scheme, given = _credentials(headers.get("authorization", ""))
        authorized = needed is not None and hmac.compare_digest(given, needed.encode())
        # A browser adds Basic credentials to another site's requests, but never a bearer token.
        if authorized and scheme == "bearer":
            return None
        host = headers.get("host", "")
        if not self._knows_host(host):
            return Json({"error": f"unknown host {host!r:.100}: add it to HEADWATER_ALLOWED_HOSTS"}, 403)
        origin = headers.get("origin")
        if not reading and origin and origin.partition("://")[2] != host and origin not in self._access.origins:
            return Json({"error": f"pages of {origin!r:.100} may not write: add it to HEADWATER_ALLOWED_ORIGINS"}, 403)
        if needed is None or authorized:
            return None
        challenge = 'Basic realm="Headwater: the password is the read token"' if reading else "Bearer"
        error = f"this needs the {'read' if reading else 'write'} token, as `Authorization: Bearer TOKEN`"
        return Json({"error": error}, 401, {"WWW-Authenticate": challenge})

    def _knows_host(self, host: str) -> bool:
        """An address is safe: only a name can be pointed here by another site."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", *self._access.hosts) or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _credentials(authorization: str) -> tuple[str, bytes]:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return scheme.lower(), value.strip().encode("latin-1")
    try:
        return "basic", base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return "basic", b""
