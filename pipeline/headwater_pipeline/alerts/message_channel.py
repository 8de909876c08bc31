"""A channel that is told of each change once. A subclass only says what a message looks like."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Struct, field

from headwater_pipeline.alerts.channel import Channel
from headwater_pipeline.alerts.http import Undelivered, request
from headwater_pipeline.alerts.secrets import reveal_url
from headwater_pipeline.metrics.notifications import DROPPED
from headwater_processors.paging import Page
from headwater_schemas.finding import SEVERITY_RANK
from headwater_schemas.rules.destinations import DestinationRule

# The rules allow a cooldown of zero, which suits a command run from cron but would never stop here.
SHORTEST_COOLDOWN = 60.0
# How long an open page waits after even its barest message was refused.
REFUSED_FOR = 60.0
MAX_ENDED = 10_000

Occasion = Literal["opened", "escalated", "called_again", "answered", "reminder", "resolved"]

log = logging.getLogger(__name__)


class Notice(Struct):
    """A page, and what the destination last heard of it."""

    page: Page
    told_severity: str | None = None
    told_at: float = 0.0
    told_calls: int = 0
    told_answered: bool = False
    # False for one that was over when it first came, as in a backlog.
    was_open: bool = True
    refused_at: float | None = None

    @property
    def occasion(self) -> Occasion:
        """Why a message would be sent now."""
        page = self.page
        if page.resolved_at is not None:
            return "resolved"
        if self.told_severity != page.severity:
            return "opened" if self.told_severity is None else "escalated"
        if page.calls_again > self.told_calls:
            return "called_again"
        return "answered" if page.is_answered and not self.told_answered else "reminder"


class NoticeLedger(Struct):
    """Open pages, and ended ones of which the destination has not yet heard, by page id."""

    open: dict[str, Notice] = field(default_factory=dict)
    ended: dict[str, Notice] = field(default_factory=dict)


class Size(IntEnum):
    """Each refusal asks for the next."""

    FULL = 0
    SHORT = 1
    # One page, by its title and link.
    BARE = 2


class Message(NamedTuple):
    # The notices that count as told once every body is taken.
    notices: Sequence[Notice]
    # Posted in order, as JSON. After a failure all are posted again.
    bodies: Sequence[object]
    headers: Mapping[str, str] | None = None


class MessageChannel(Channel[NoticeLedger]):
    LEDGER = NoticeLedger
    # What it is told of.
    OCCASIONS: frozenset[Occasion] = frozenset({"opened", "escalated", "called_again", "reminder", "resolved"})
    # Seconds from one message to the next, at least.
    MESSAGE_EVERY = 0.0
    # Messages sent one after another, before the dispatcher's next turn.
    BURST = 20

    def __init__(
        self, rule: DestinationRule, public_url: str, ledger: NoticeLedger, on_change: Callable[[], None]
    ) -> None:
        super().__init__(rule, public_url, ledger, on_change)
        self._posted_at = -math.inf
        self._size = Size.FULL

    @abstractmethod
    def compose(self, due: Sequence[Notice], now: float, size: Size) -> Message:
        """The next message. It tells of the first notice, and of as many more as it likes."""

    def holds(self, page: Page) -> bool:
        return page.id in self.ledger.open

    def offer(self, page: Page, now: float) -> None:
        ledger = self.ledger
        notice = ledger.open.setdefault(page.id, Notice(page, was_open=page.resolved_at is None))
        if notice.page.is_answered != page.is_answered:
            self.on_change()
        notice.page = page
        if page.resolved_at is not None:
            ledger.ended[page.id] = ledger.open.pop(page.id)
            if len(ledger.ended) > MAX_ENDED:
                self._drop(next(iter(ledger.ended)))

    def send(self, now: float, cooldown: float) -> None:
        [courier] = self.couriers
        if courier.ready(now) and not 0 <= now - self._posted_at < self.MESSAGE_EVERY and self._due(now, cooldown):
            courier.start(now, partial(self._post_due, now, cooldown))

    def _due(self, now: float, cooldown: float) -> list[Notice]:
        remind_before = now - max(cooldown, SHORTEST_COOLDOWN)
        due = [
            each
            for each in self.ledger.open.values()
            if (occasion := each.occasion) in self.OCCASIONS
            and (occasion != "reminder" or (each.told_at <= remind_before and not each.page.is_answered))
            and (each.refused_at is None or not 0 <= now - each.refused_at < REFUSED_FOR)
        ]
        return [*sorted(due, key=_urgency), *self.ledger.ended.values()]

    async def _post_due(self, now: float, cooldown: float) -> None:
        for _ in range(1 if self.MESSAGE_EVERY else self.BURST):
            if not (due := self._due(now, cooldown)):
                return
            await self._post(self.compose(due, now, self._size), now)

    async def _post(self, message: Message, now: float) -> None:
        # A page may change while the request is in flight: only what the message says counts as told.
        told = [(notice, notice.page) for notice in message.notices]
        try:
            for body in message.bodies:
                await request("POST", reveal_url(self.rule.urls[0]), body, headers=message.headers)
        except Undelivered as error:
            if error.is_refusal:
                self._refused(message.notices[0], now)
            raise
        self._posted_at, self._size = now, min(self._size, Size.SHORT)
        for notice, page in told:
            notice.told_severity, notice.told_at, notice.refused_at = page.severity, now, None
            notice.told_calls, notice.told_answered = page.calls_again, page.is_answered
            if page.resolved_at is not None:
                self.ledger.ended.pop(page.id, None)
        self.on_change()

    def _refused(self, notice: Notice, now: float) -> None:
        """Try a smaller message. When there is none, let the other pages go first."""
        if self._size < Size.BARE:
            self._size = Size(self._size + 1)
            return
        self._size, notice.refused_at = Size.SHORT, now
        if notice.page.id in self.ledger.ended:
            log.warning("%s refuses to hear that %s has ended, so that is given up.", self.rule.name, notice.page.id)
            self._drop(notice.page.id)

    def _drop(self, page_id: str) -> None:
        del self.ledger.ended[page_id]
        DROPPED.labels(self.rule.name).inc()


def _urgency(notice: Notice) -> tuple[bool, bool, int, float]:
    page = notice.page
    is_refused = notice.refused_at is not None
    return is_refused, notice.occasion == "reminder", SEVERITY_RANK[page.severity], -page.finding.impact
