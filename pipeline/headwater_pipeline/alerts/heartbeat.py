"""A dead man's switch: an outside service pages when these requests stop."""

import math

from headwater_pipeline.alerts.courier import Courier, wait_for_requests
from headwater_pipeline.alerts.destinations import Destinations

EVERY = 30.0


class Heartbeat:
    def __init__(self, destinations: Destinations) -> None:
        url = destinations.heartbeat_url
        self._couriers = [Courier("heartbeat", url)] if url else []
        self._beat_at = -math.inf

    async def beat(self, now: float) -> None:
        """Call as often as you like while detection makes progress. Never blocks and never raises."""

        def mark() -> None:
            self._beat_at = now

        for courier in self._couriers:
            if courier.ready(now) and not 0 <= now - self._beat_at < EVERY:
                courier.send(now, None, mark)

    async def settle(self) -> None:
        """Block until the request in flight has ended: at most 10 s."""
        await wait_for_requests(self._couriers, None)
