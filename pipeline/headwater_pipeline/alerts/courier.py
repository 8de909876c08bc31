"""Requests to one destination: in the background, one at a time, with a pause after a failure."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache

import httpx

from headwater_pipeline.metrics.notifications import NOTIFICATIONS

TIMEOUT = 10.0
LONGEST_PAUSE = 15.0

log = logging.getLogger(__name__)
_tls_context = cache(httpx.create_ssl_context)
# httpx logs each request's whole URL, and a webhook's path is its secret.
_delivering = ContextVar("delivering", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _delivering.get())


class Courier:
    def __init__(self, kind: str, url: str | httpx.URL) -> None:
        self._url = httpx.URL(url)
        self._name = f"{kind} at {self._url.netloc.decode()}"
        self._sent = NOTIFICATIONS.labels(kind, "sent")
        self._failed = NOTIFICATIONS.labels(kind, "failed")
        self._problem: str | None = None
        self._pause = 0.0
        self._tried_at = 0.0
        self.task: asyncio.Task[None] | None = None

    def ready(self, now: float) -> bool:
        return self.task is None and not 0 <= now - self._tried_at < self._pause

    def send(self, now: float, body: object | None, on_success: Callable[[], None]) -> None:
        """POST `body` as JSON, or GET without one. Returns at once; `on_success` runs only after a 2xx answer."""
        self._tried_at = now
        self.task = asyncio.create_task(self._deliver(body, on_success))

    async def _deliver(self, body: object | None, on_success: Callable[[], None]) -> None:
        _delivering.set(True)
        try:
            problem = await self._request(body)
        finally:
            self.task = None
        if problem:
            self._failed.inc()
            self._pause = min(LONGEST_PAUSE, max(1.0, self._pause * 2))
            if problem != self._problem:
                log.warning("Could not reach the %s (%s). Trying again until it works.", self._name, problem)
        else:
            self._sent.inc()
            self._pause = 0.0
            if self._problem:
                log.warning("The %s works again.", self._name)
            on_success()
        self._problem = problem

    async def _request(self, body: object | None) -> str | None:
        """What went wrong, or None. An error's own text may quote the URL, so only its type is given."""
        # A redirected POST would turn into a GET, and look delivered.
        method, follow = ("GET", True) if body is None else ("POST", False)
        try:
            async with (
                asyncio.timeout(TIMEOUT),
                httpx.AsyncClient(verify=_tls_context(), timeout=None, follow_redirects=follow) as client,
                client.stream(method, self._url, json=body) as response,
            ):
                return None if response.is_success else f"HTTP {response.status_code}"
        except Exception as error:
            return type(error).__name__


async def wait_for_requests(couriers: Iterable[Courier], timeout: float | None) -> None:
    """Block until the requests in flight have ended, or for `timeout`. None is cancelled."""
    if tasks := [courier.task for courier in couriers if courier.task]:
        await asyncio.wait(tasks, timeout=timeout)
