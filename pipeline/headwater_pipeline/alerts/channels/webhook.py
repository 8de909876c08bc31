"""Pages as messages to a Slack-style webhook: when one opens or escalates, after each cooldown, and when it ends."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import islice

from msgspec import Struct, field

from headwater_pipeline.alerts.courier import Courier
from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.alerts.slack import escape
from headwater_pipeline.metrics.notifications import DROPPED
from headwater_processors.paging import Page
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import SEVERITY_RANK

# Slack takes about one message a second. What happens meanwhile shares the next one.
MESSAGE_EVERY = 2.0
# The rules allow a cooldown of zero, which suits a command run from cron but would never stop here.
SHORTEST_COOLDOWN = 60.0
MAX_LINES = 20
MAX_DETAIL = 600
MAX_ENDED = 10_000


class Notice(Struct):
    page: Page
    told_severity: str | None = None
    told_at: float = 0.0

    @property
    def is_news(self) -> bool:
        return self.page.resolved_at is not None or self.told_severity != self.page.severity


class NoticeLedger(Struct):
    """Open pages, and ended ones of which the webhook has not yet heard, by page id."""

    open: dict[str, Notice] = field(default_factory=dict)
    ended: dict[str, Notice] = field(default_factory=dict)

    def offer(self, page: Page) -> None:
        notice = self.open.setdefault(page.id, Notice(page))
        notice.page = page
        if page.resolved_at is not None:
            self.ended[page.id] = self.open.pop(page.id)
            if len(self.ended) > MAX_ENDED:
                del self.ended[next(iter(self.ended))]
                DROPPED.labels("webhook").inc()


class Webhook:
    def __init__(self, destinations: Destinations, ledger: NoticeLedger, on_change: Callable[[], None]) -> None:
        self._link = destinations.link
        self._ledger = ledger
        self._on_change = on_change
        self._posted_at = -math.inf
        self.couriers = [Courier("webhook", destinations.webhook)] if destinations.webhook else []

    def send(self, now: float, cooldown: float) -> None:
        if not (self.couriers and self.couriers[0].ready(now)) or 0 <= now - self._posted_at < MESSAGE_EVERY:
            return
        remind_before = now - max(cooldown, SHORTEST_COOLDOWN)
        due = [each for each in self._ledger.open.values() if each.is_news or each.told_at <= remind_before]
        due.sort(key=lambda each: (not each.is_news, SEVERITY_RANK[each.page.severity], -each.page.finding.impact))
        due += self._ledger.ended.values()
        if not due:
            return
        # A page may change while the request is in flight: only what the message says counts as told.
        told = [(notice, notice.page) for notice in due]

        def mark() -> None:
            self._posted_at = now
            for notice, page in told:
                notice.told_severity, notice.told_at = page.severity, now
                if page.resolved_at is not None:
                    self._ledger.ended.pop(page.id, None)
            self._on_change()

        self.couriers[0].send(now, {"text": self._message(due, now)}, mark)

    def _message(self, notices: list[Notice], now: float) -> str:
        lines = [self._line(notice, now) for notice in notices[:MAX_LINES]]
        rest = Counter(
            f"{each.page.finding.code} {'open' if each.page.resolved_at is None else 'resolved'}"
            for each in islice(notices, MAX_LINES, None)
        )
        if rest:
            counts = ", ".join(f"{count:,} {escape(kind)}" for kind, count in rest.most_common())
            lines.append(f"And {rest.total():,} more: {counts}.")
        return "\n".join(lines)

    def _line(self, notice: Notice, now: float) -> str:
        page, finding = notice.page, notice.page.finding
        detail = finding.detail if len(finding.detail) <= MAX_DETAIL else finding.detail[:MAX_DETAIL] + "…"
        # Someone who was told of the problem needs only to hear that it is over.
        known_and_over = page.resolved_at is not None and notice.told_severity == page.severity
        sentences = (None if known_and_over else detail, page.spread, page.resolution)
        project = "" if finding.project == "default" else f"[{finding.project}] "
        text = " ".join(filter(None, (f"{project}{page.title}.", *sentences)))
        return f"*{_heading(notice, now)}* {escape(text)} <{self._link(finding.id)}|Details>"


def _heading(notice: Notice, now: float) -> str:
    page = notice.page
    severity = "Alert" if page.severity == "alert" else "Warning"
    age = format_duration((page.resolved_at or now) - page.opened_at)
    if page.resolved_at is not None:
        return f"Resolved after {age}" if notice.told_severity == page.severity else f"{severity}, resolved after {age}"
    if notice.told_severity is None:
        return severity
    return f"{severity}, still open after {age}" if notice.told_severity == page.severity else f"{severity}, escalated"
