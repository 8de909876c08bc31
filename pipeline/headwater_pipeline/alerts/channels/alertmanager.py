"""Pages as alerts of Alertmanager's v2 API.

Alertmanager knows an alert by its labels, and forgets everything when it restarts. So labels are fixed when an
alert is made, text goes in annotations, and every open alert is sent again and again, which pages no one twice.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx
from msgspec import Struct, field
from msgspec.structs import replace

from headwater_pipeline.alerts.channel import Channel
from headwater_pipeline.alerts.courier import Courier
from headwater_pipeline.alerts.http import Reply, Undelivered, request
from headwater_pipeline.alerts.secrets import reveal_url
from headwater_pipeline.alerts.silences import keep_silences
from headwater_pipeline.metrics.notifications import DROPPED
from headwater_processors.paging import Page
from headwater_processors.paging.causes import is_cause
from headwater_processors.paging.page import data_text
from headwater_schemas.rules.destinations import DestinationRule, Source
from headwater_schemas.times import iso

RESEND_EVERY = 30.0
# A count of runs can change many times a second.
REVISE_EVERY = 2.0
# How long Alertmanager keeps an alert firing without word from us. Long, so that a dead worker is no recovery.
VALID_FOR = 3600.0
# An alert that ended while no Alertmanager could be reached fires for this long, or no one would hear of it.
LATE_FIRES_FOR = 60.0
BATCH = 500
MAX_ENDED = 10_000
MAX_TEXT = 4000


class Alert(Struct):
    page: Page
    labels: dict[str, str]
    # When an Alertmanager first took it.
    accepted_at: float | None = None
    # None while it fires.
    ends_at: float | None = None
    # It has been answered at some time, so there may be a silence for it.
    was_answered: bool = False


class AlertLedger(Struct):
    """What every Alertmanager should hold, by a name that changes whenever the labels must."""

    alerts: dict[str, Alert] = field(default_factory=dict)
    name_of_page: dict[str, str] = field(default_factory=dict)

    def offer(self, page: Page, now: float) -> None:
        name = f"{page.key}/{page.severity}/{page.caused_by}" + (f"/{page.calls_again}" if page.calls_again else "")
        earlier = self.name_of_page.pop(page.key, None)
        if earlier and (page.is_answered or page.calls_again):
            self.alerts[earlier].was_answered = True
        if page.resolved_at is not None:
            if earlier:
                alert = self.alerts[earlier]
                alert.page, alert.ends_at = page, now if alert.accepted_at is not None else None
            else:
                # Over before we saw it open, so it wakes no one. But a process that crashed may have fired it.
                self.alerts.setdefault(name, Alert(page, _labels(page), ends_at=now))
            return
        if earlier and earlier != name:
            self.alerts[earlier].ends_at = now
        self.name_of_page[page.key] = name
        if name not in self.alerts:
            self.alerts[name] = Alert(page, _labels(page))
        alert = self.alerts[name]
        alert.page, alert.ends_at = page, None
        alert.was_answered |= page.is_answered

    def expire(self, now: float, name_in_metrics: str) -> bool:
        """End late alerts that have had their time, and keep the ended ones within bounds. True if any changed."""
        ended = [name for name, alert in self.alerts.items() if self.name_of_page.get(alert.page.key) != name]
        changed = False
        for position, name in enumerate(ended):
            alert = self.alerts[name]
            if position < len(ended) - MAX_ENDED:
                DROPPED.labels(name_in_metrics).inc()
                del self.alerts[name]
            elif alert.ends_at is not None and now - alert.ends_at > VALID_FOR:
                del self.alerts[name]
            elif alert.ends_at is None and alert.accepted_at is not None and now - alert.accepted_at >= LATE_FIRES_FOR:
                alert.ends_at = now
            else:
                continue
            changed = True
        return changed


class _Sent(Struct):
    page: Page
    ends_at: float | None
    at: float


class _Member:
    """One Alertmanager of a cluster."""

    def __init__(self, url: Source, courier: Courier) -> None:
        self.courier = courier
        self.sent: dict[str, _Sent] = {}
        self._url = url
        self._clock_offset: float | None = None

    def api(self) -> httpx.URL:
        url = httpx.URL(reveal_url(self._url))
        return url.copy_with(path=url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2")

    def clock(self) -> float | None:
        """A time that its own clock has just passed. None until it has answered."""
        return None if self._clock_offset is None else time.monotonic() + self._clock_offset

    async def post(self, alerts: list[dict[str, Any]]) -> None:
        api = self.api()
        try:
            self._read_clock(await request("POST", api.copy_with(path=f"{api.path}/alerts"), alerts))
        except Undelivered as error:
            self._read_clock(error.reply)
            raise

    def _read_clock(self, reply: Reply | None) -> None:
        if reply and reply.date:
            self._clock_offset = reply.date - time.monotonic()


class Alertmanagers(Channel[AlertLedger]):
    """Keeps each Alertmanager in step with the ledger, on its own, so that one that is away holds up no other."""

    LEDGER = AlertLedger

    def __init__(
        self, rule: DestinationRule, public_url: str, ledger: AlertLedger, on_change: Callable[[], None]
    ) -> None:
        super().__init__(rule, public_url, ledger, on_change)
        self._members = [_Member(url, courier) for url, courier in zip(rule.urls, self.couriers, strict=True)]

    def holds(self, page: Page) -> bool:
        return page.key in self.ledger.name_of_page

    def offer(self, page: Page, now: float) -> None:
        before = self._standing(page.key)
        self.ledger.offer(page, now)
        # New text alone is not worth a checkpoint: it changes constantly, and a replay brings it back.
        if self._standing(page.key) != before:
            self.on_change()

    def send(self, now: float, cooldown: float) -> None:
        alerts = self.ledger.alerts
        if self.ledger.expire(now, self.rule.name):
            for member in self._members:
                member.sent = {name: each for name, each in member.sent.items() if name in alerts}
            self.on_change()
        for member in self._members:
            if member.courier.ready(now) and self._due(member, now):
                member.courier.start(now, partial(self._post, member, now))

    def _standing(self, key: str) -> tuple[str, bool] | None:
        name = self.ledger.name_of_page.get(key)
        return (name, self.ledger.alerts[name].page.is_answered) if name else None

    def _due(self, member: _Member, now: float) -> list[str]:
        alerts, sent = self.ledger.alerts, member.sent
        due = [name for name in alerts if _is_due(alerts[name], sent.get(name), now)]
        # News before repeats, and a cause before the symptoms that it mutes.
        return sorted(due, key=lambda name: (sent[name].at if name in sent else 0, not is_cause(alerts[name].page)))

    async def _post(self, member: _Member, now: float) -> None:
        # Copies: an alert may change while the requests are in flight.
        batch = {name: replace(self.ledger.alerts[name]) for name in self._due(member, now)[:BATCH]}
        # Silences go first, since Alertmanager tells no one that a silenced alert has resolved.
        unsilenced = await self._keep_silences(member, list(batch.values()), now)
        clock = member.clock()
        await member.post([self._body(alert, now, clock) for alert in batch.values()])
        # Its first answer gives its clock, and may show that it misread our times. Those alerts go again.
        learned = member.clock() if clock is None else None
        for name, alert in batch.items():
            is_ignored = learned is not None and _is_misread(alert, now, learned)
            if name in self.ledger.alerts and not is_ignored and not (unsilenced and alert.was_answered):
                member.sent[name] = _Sent(alert.page, alert.ends_at, now)
                self._accepted(name, now)
        if unsilenced:
            raise Undelivered(f"alerts arrive, but not silences: {unsilenced}", unsilenced.reply)

    async def _keep_silences(self, member: _Member, alerts: list[Alert], now: float) -> Undelivered | None:
        answered = [alert for alert in alerts if alert.was_answered]
        wanted = [alert for alert in answered if alert.page.is_answered and alert.page.resolved_at is None]
        wanted = [alert for alert in wanted if alert.ends_at is None]
        unwanted = [alert for alert in answered if alert not in wanted]
        try:
            if answered:
                await keep_silences(member.api(), [one.labels for one in wanted], [one.labels for one in unwanted], now)
        except Undelivered as error:
            return error
        return None

    def _accepted(self, name: str, now: float) -> None:
        alert = self.ledger.alerts[name]
        if alert.accepted_at is None:
            alert.accepted_at = now
            self.on_change()
        if alert.ends_at is not None and not any(_is_due(alert, each.sent.get(name), now) for each in self._members):
            del self.ledger.alerts[name]
            for member in self._members:
                del member.sent[name]
            self.on_change()

    def _body(self, alert: Alert, now: float, clock: float | None) -> dict[str, Any]:
        page, finding = alert.page, alert.page.finding
        # The summary is the title, which an incident's text begins with.
        text = page.text.removeprefix(page.title).lstrip(".: ") if page.incident else page.text
        sentences = [text[:MAX_TEXT], page.spread, page.resolution]
        if page.resolved_at is not None and alert.ends_at is None:
            sentences.append(f"This ended at {iso(page.resolved_at)}, before Alertmanager could be told.")
        annotations = {
            "summary": page.title,
            "description": " ".join(filter(None, sentences)),
            "url": self.link(page),
            "finding_id": finding.id,
            "incident_id": page.id if page.incident else None,
            "root": data_text(finding, "root"),
            "runs": str(page.runs) if page.runs else None,
        }
        # Alertmanager judges these times by its own clock.
        clock = clock or now
        ends_at = max(now, clock) + VALID_FOR if alert.ends_at is None else min(alert.ends_at, clock)
        return {
            "labels": alert.labels,
            "annotations": {name: value for name, value in annotations.items() if value},
            "startsAt": iso(min(page.opened_at, now, clock, ends_at)),
            "endsAt": iso(ends_at),
            "generatorURL": annotations["url"],
        }


def _labels(page: Page) -> dict[str, str]:
    finding = page.finding
    labels = {
        "alertname": finding.code,
        "source": "headwater",
        "severity": page.severity,
        "project": finding.project,
        "agent": finding.agent,
        "capability": finding.capability,
        "tool": data_text(finding, "tool"),
        "page": page.key,
        "incident": page.key if is_cause(page) else page.caused_by,
        "role": "cause" if is_cause(page) else "symptom" if page.caused_by else None,
        "cause_kind": page.incident.cause.kind if page.incident else None,
        "cause": page.incident.cause.name if page.incident else None,
        "environment": page.environment,
        # Only new labels make Alertmanager speak again.
        "call": str(page.calls_again + 1) if page.calls_again else None,
    }
    return {name: value for name, value in labels.items() if value}


def _is_misread(alert: Alert, now: float, clock: float) -> bool:
    """By Alertmanager's clock, an end that is still to come is ignored, and a firing alert may be all but over."""
    return clock > now + VALID_FOR / 2 if alert.ends_at is None else alert.ends_at > clock


def _is_due(alert: Alert, sent: _Sent | None, now: float) -> bool:
    if sent is None or sent.ends_at != alert.ends_at:
        return True
    if alert.ends_at is not None:
        return False
    return not 0 <= now - sent.at < (RESEND_EVERY if sent.page is alert.page else REVISE_EVERY)


CHANNEL = Alertmanagers
