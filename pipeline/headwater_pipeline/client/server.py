"""How commands ask `serve`, which owns the store."""

import argparse
import os
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from headwater_pipeline.client.errors import CommandError


def segment(name: str) -> str:
    """For a path. Dots are quoted too, or an id such as `..` would be read as a step."""
    return quote(name, safe="").replace(".", "%2E")


class Server:
    """Every call blocks, and raises CommandError with the server's own explanation."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.url: str = (args.url if "://" in args.url else f"http://{args.url}").rstrip("/")
        self._token: str | None = args.token
        # Only `mcp` has this flag, since it both reads and writes.
        self._write_token: str | None = getattr(args, "write_token", None)
        self._http = httpx.Client(timeout=httpx.Timeout(120, connect=5))

    @property
    def site(self) -> str:
        """The address for links, without a password."""
        address = urlsplit(self.url)
        return address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()

    def require_project(self, project: str | None) -> None:
        """A mistyped project must not read as a healthy one."""
        if project and project not in (known := self.get("/api/projects")["projects"]):
            raise CommandError(f"no project is named {project!r}; known projects: {', '.join(known) or 'none yet'}")

    def get(self, path: str, params: dict[str, Any] | None = None) -> Any:
        """The JSON reply. Parameters that are None are left out."""
        return self.json(self.request("GET", path, params))

    def post(self, path: str, json: Any = None, params: dict[str, Any] | None = None) -> Any:
        return self.json(self.request("POST", path, params, json=json))

    def delete(self, path: str, params: dict[str, Any] | None = None) -> Any:
        return self.json(self.request("DELETE", path, params))

    def request(
        self,
        method: str,
        path: str,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        **body: Any,
    ) -> httpx.Response:
        """The reply, whatever its status."""
        token = self._token or os.environ.get("HEADWATER_READ_TOKEN" if method == "GET" else "HEADWATER_WRITE_TOKEN")
        if method != "GET":
            token = self._write_token or token
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            return self._http.request(method, self.url + path, params=given or None, headers=headers, **body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            place = self.url.rpartition("@")[2]
            raise CommandError(f"no answer from {place} ({error}). Start `headwater serve`, or give --url") from None

    @staticmethod
    def json(response: httpx.Response) -> Any:
        try:
            reply = response.json()
        except ValueError:
            raise CommandError(f"the server answered {response.status_code}, and not in JSON") from None
        if response.is_error:
            explanation = reply.get("error") if isinstance(reply, dict) else None
            raise CommandError(explanation or f"the server answered {response.status_code}")
        return reply
