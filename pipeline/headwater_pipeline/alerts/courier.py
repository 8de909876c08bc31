"""Errands to one destination: in the background, one at a time, with a pause after a failure."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

from headwater_pipeline.alerts.http import Undelivered
from headwater_pipeline.metrics.notifications import NOTIFICATIONS

LONGEST_PAUSE = 15.0
LONGEST_RETRY_AFTER = 900.0

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, name: str, description: str) -> None:
        self._description = description
        self._sent = NOTIFICATIONS.labels(name, "sent")
        self._failed = NOTIFICATIONS.labels(name, "failed")
        self._backoff = 0.0
        self._pause = 0.0
        self._tried_at = 0.0
        # Why the last errand failed.
        self.problem: str | None = None
        self.task: asyncio.Task[None] | None = None

    def ready(self, now: float) -> bool:
        return self.task is None and not 0 <= now - self._tried_at < self._pause

    def start(self, now: float, errand: Callable[[], Awaitable[None]]) -> None:
        """Returns at once. The errand makes its requests, and raises Undelivered if one fails."""
        self._tried_at = now
        self.task = asyncio.create_task(self._run(errand))

    async def _run(self, errand: Callable[[], Awaitable[None]]) -> None:
        try:
            await errand()
        except Undelivered as error:
            self._fail(str(error), error.reply.retry_after if error.reply else 0.0)
        except Exception as error:
            # Its text may quote the URL.
            self._fail(type(error).__name__, 0.0)
        else:
            self._sent.inc()
            if self.problem:
                log.warning("The %s works again.", self._description)
            self.problem, self._backoff, self._pause = None, 0.0, 0.0
        finally:
            self.task = None

    def _fail(self, problem: str, retry_after: float) -> None:
        self._failed.inc()
        self._backoff = min(LONGEST_PAUSE, max(1.0, self._backoff * 2))
        self._pause = min(LONGEST_RETRY_AFTER, max(self._backoff, retry_after))
        if problem != self.problem:
            log.warning("Could not reach the %s (%s). Trying again until it works.", self._description, problem)
        self.problem = problem


async def wait_for_requests(couriers: Iterable[Courier], timeout: float | None) -> None:
    """Block until the errands under way have ended, or for `timeout`. None is cancelled."""
    if tasks := [courier.task for courier in couriers if courier.task]:
        await asyncio.wait(tasks, timeout=timeout)
