"""The last stage: findings in, pages out. Taking a finding only changes state; `deliver` does the sending."""

import logging
from collections.abc import Sequence

from msgspec import Struct, field

from headwater_pipeline.alerts.channels.alertmanager import AlertLedger, Alertmanagers
from headwater_pipeline.alerts.channels.webhook import NoticeLedger, Webhook
from headwater_pipeline.alerts.courier import Courier, wait_for_requests
from headwater_pipeline.alerts.destinations import Destinations
from headwater_processors.paging import Page, PageBook
from headwater_processors.processor import Output
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.finding import Finding
from headwater_schemas.rules import Rules, parse_rules

VERSION = 1
# Long enough for a healthy destination's answer to make the next checkpoint.
WAIT_FOR_ANSWERS = 0.2

log = logging.getLogger(__name__)


class NotifierState(Struct):
    book: PageBook = field(default_factory=PageBook)
    alerts: AlertLedger = field(default_factory=AlertLedger)
    notices: NoticeLedger = field(default_factory=NoticeLedger)


class Notifier:
    """A processor of finding revisions. Use it from one event loop; `open_findings` is safe from any thread."""

    def __init__(self, destinations: Destinations) -> None:
        # Rises whenever delivery state changes. Checkpoint soon after, or a crash repeats a chat message.
        self.changed = 0
        self._destinations = destinations
        self._rules = parse_rules({})
        # A destination that is new since the last snapshot has to hear of the pages that are already open.
        self._catching_up = True
        self._adopt(NotifierState())

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules = rules
        self._state.book.apply_rules(rules.notify)

    def process(self, items: Sequence[Finding]) -> None:
        for finding in items:
            self._state.book.take(finding, self._rules.notify)

    def tick(self, now: float) -> None:
        """Paging runs on the wall clock, in `deliver`."""

    def finish(self, now: float) -> None:
        """Nothing here waits for late events."""

    def drain(self) -> list[Output]:
        return []

    def snapshot(self) -> bytes:
        return pack_state(VERSION, self._state)

    def restore(self, snapshot: bytes) -> None:
        state = unpack_state(VERSION, snapshot, NotifierState)
        # The destinations may differ from those of the process that took the snapshot.
        if not self._destinations.alertmanagers:
            state.alerts = AlertLedger()
        if not self._destinations.webhook:
            state.notices = NoticeLedger()
        self._adopt(state)

    def open_findings(self) -> list[Finding]:
        """Every open finding, whether or not it pages."""
        return list(self._state.book.open.values())

    async def deliver(self, now: float) -> None:
        """Start the requests that are due at the wall time `now`. Blocks for 0.2 s at most, and never raises.

        A slow request goes on in the background, so that one destination never delays another.
        """
        try:
            idle = [courier for courier in self._couriers() if not courier.task]
            pages = self._state.book.changes(now, self._rules.notify)
            if self._catching_up:
                pages += self._state.book.pages()
                self._catching_up = False
            for page in pages:
                self._offer(page, now)
            self._alertmanagers.send(now)
            self._webhook.send(now, self._rules.cooldown)
            await wait_for_requests(idle, WAIT_FOR_ANSWERS)
        except Exception:
            log.exception("Could not prepare pages")

    async def settle(self) -> None:
        """Block until the requests in flight have ended: at most 10 s. Call it before a last checkpoint."""
        await wait_for_requests(self._couriers(), None)

    def _adopt(self, state: NotifierState) -> None:
        self._state = state
        self._alertmanagers = Alertmanagers(self._destinations, state.alerts, self._note_change)
        self._webhook = Webhook(self._destinations, state.notices, self._note_change)

    def _couriers(self) -> list[Courier]:
        return self._alertmanagers.couriers + self._webhook.couriers

    def _offer(self, page: Page, now: float) -> None:
        if self._destinations.alertmanagers:
            alerts = self._state.alerts
            before = alerts.name_of_page.get(page.key)
            alerts.offer(page, now)
            # New text alone is not worth a checkpoint: it changes constantly, and a replay brings it back.
            if alerts.name_of_page.get(page.key) != before:
                self._note_change()
        if self._destinations.webhook:
            self._state.notices.offer(page)

    def _note_change(self) -> None:
        self.changed += 1
