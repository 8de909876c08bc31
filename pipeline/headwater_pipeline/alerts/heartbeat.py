"""A dead man's switch: an outside service pages when these requests stop."""

import math

from headwater_pipeline.alerts.courier import Courier, wait_for_requests
from headwater_pipeline.alerts.destinations import Destinations, host_of
from headwater_pipeline.alerts.http import request

EVERY = 30.0


class Heartbeat:
    def __init__(self, destinations: Destinations) -> None:
        self._url = url = destinations.heartbeat_url or ""
        self._couriers = [Courier("heartbeat", f"heartbeat at {host_of(url)}")] if url else []
        self._beat_at = -math.inf

    async def beat(self, now: float) -> None:
        """Call as often as you like while detection makes progress. Never blocks and never raises."""

        async def ping() -> None:
            await request("GET", self._url, follow_redirects=True)
            self._beat_at = now

        for courier in self._couriers:
            if courier.ready(now) and not 0 <= now - self._beat_at < EVERY:
                courier.start(now, ping)

    async def settle(self) -> None:
        """Block until the request in flight has ended: at most 10 s."""
        await wait_for_requests(self._couriers, None)
