"""Incidents in, notifications out. Taking one only changes state; `deliver` does the sending."""

import logging
from collections.abc import Sequence

from msgspec import field

from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.dispatcher import DeliveryState, Dispatcher
from headwater_processors.paging import Announcement, Page, PageBook
from headwater_processors.processor import Output
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Incident
from headwater_schemas.rules import Rules, parse_rules

VERSION = 1

log = logging.getLogger(__name__)


class NotifierState(DeliveryState):
    book: PageBook = field(default_factory=PageBook)
    # By id: the open incidents' pages, and those that have changed since the last `deliver`.
    open: dict[str, Page] = field(default_factory=dict)
    news: dict[str, Page] = field(default_factory=dict)


class Notifier:
    """Use it from one event loop. `open_findings` and `open_incidents` are safe from any thread."""

    def __init__(self, destinations: Destinations) -> None:
        self._dispatcher = Dispatcher(destinations)
        self._rules = parse_rules({})
        # A destination that is new since the last snapshot has to hear of the pages that are already open.
        self._catching_up = True
        self._state = NotifierState()

    @property
    def changed(self) -> int:
        """Rises whenever delivery state changes. Checkpoint soon after, or a crash repeats a chat message."""
        return self._dispatcher.changed

    @property
    def has_news(self) -> bool:
        return bool(self._state.news)

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules = rules
        self._dispatcher.configure(rules)
        self._state.book.apply_rules(rules.notify, since or 0.0)

    def process(self, items: Sequence[Output]) -> None:
        state = self._state
        for item in items:
            if isinstance(item, Finding):
                state.book.take(item, self._rules.notify)
            elif isinstance(item, Announcement):
                page = state.news[item.incident.id] = state.open[item.incident.id] = item.page()
                if page.resolved_at is not None:
                    del state.open[page.id]

    def snapshot(self) -> bytes:
        self._dispatcher.save(self._state)
        return pack_state(VERSION, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(VERSION, snapshot, NotifierState)
        self._dispatcher.restore(self._state)

    def open_findings(self) -> list[Finding]:
        """Every open finding, whether or not it pages."""
        return list(self._state.book.open.values())

    def open_incidents(self) -> list[Incident]:
        return [page.incident for page in list(self._state.open.values()) if page.incident]

    async def deliver(self, now: float) -> None:
        """Start the requests that are due at the wall time `now`. Blocks for 0.2 s at most, and never raises.

        A slow request goes on in the background, so that one destination never delays another.
        """
        try:
            state = self._state
            pages = state.book.changes(now) + sorted(state.news.values(), key=lambda page: page.resolved_at is None)
            state.news = {}
            if self._catching_up:
                pages += [*state.book.pages(), *state.open.values()]
                self._catching_up = False
            self._dispatcher.offer(pages, now)
            await self._dispatcher.send(now)
        except Exception:
            log.exception("Could not prepare notifications")

    async def wait_for_change(self, timeout: float) -> None:
        """The pause between two looks at `changed`. It ends as soon as a message has been taken."""
        await self._dispatcher.wait_for_change(timeout)

    async def settle(self) -> None:
        """Block until the requests in flight have ended. Call it before a last checkpoint."""
        await self._dispatcher.settle()
