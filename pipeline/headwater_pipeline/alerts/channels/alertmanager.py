"""Pages as alerts of Alertmanager's v2 API.

Alertmanager knows an alert by its labels, and forgets everything when it restarts. So labels are fixed when an
alert is made, text goes in annotations, and every open alert is sent again and again, which pages no one twice.
"""

from collections.abc import Callable
from typing import Any

import httpx
from msgspec import Struct, field

from headwater_pipeline.alerts.courier import Courier
from headwater_pipeline.alerts.destinations import Destinations
from headwater_pipeline.metrics.notifications import DROPPED
from headwater_processors.paging import Page
from headwater_processors.paging.causes import is_cause
from headwater_processors.paging.page import data_text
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


class AlertLedger(Struct):
    """What every Alertmanager should hold, by a name that changes whenever the labels must."""

    alerts: dict[str, Alert] = field(default_factory=dict)
    name_of_page: dict[str, str] = field(default_factory=dict)

    def offer(self, page: Page, now: float) -> None:
        name = f"{page.key}/{page.severity}/{page.caused_by}"
        earlier = self.name_of_page.pop(page.key, None)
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

    def expire(self, now: float) -> bool:
        """End late alerts that have had their time, and keep the ended ones within bounds. True if any changed."""
        ended = [name for name, alert in self.alerts.items() if self.name_of_page.get(alert.page.key) != name]
        changed = False
        for position, name in enumerate(ended):
            alert = self.alerts[name]
            if position < len(ended) - MAX_ENDED:
                DROPPED.labels("alertmanager").inc()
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


class Alertmanagers:
    """Keeps each Alertmanager in step with the ledger, on its own, so that one that is away holds up no other."""

    def __init__(self, destinations: Destinations, ledger: AlertLedger, on_change: Callable[[], None]) -> None:
        self._link = destinations.link
        self._ledger = ledger
        self._on_change = on_change
        self._sent: dict[Courier, dict[str, _Sent]] = {
            Courier("alertmanager", _endpoint(url)): {} for url in destinations.alertmanagers
        }
        self.couriers = list(self._sent)

    def send(self, now: float) -> None:
        alerts = self._ledger.alerts
        if self._ledger.expire(now):
            self._sent = {
                courier: {name: each for name, each in sent.items() if name in alerts}
                for courier, sent in self._sent.items()
            }
            self._on_change()
        for courier, sent in self._sent.items():
            if courier.ready(now) and (due := [name for name in alerts if _is_due(alerts[name], sent.get(name), now)]):
                # News before repeats, and a cause before the symptoms that it mutes.
                due.sort(key=lambda name: (sent[name].at if name in sent else 0, not is_cause(alerts[name].page)))
                self._post(courier, due[:BATCH], now)

    def _post(self, courier: Courier, names: list[str], now: float) -> None:
        alerts = self._ledger.alerts
        batch = {name: _Sent(alerts[name].page, alerts[name].ends_at, now) for name in names}

        def mark() -> None:
            for name in batch.keys() & alerts.keys():
                self._sent[courier][name] = batch[name]
                self._accepted(name, now)

        courier.send(now, [self._body(alerts[name], now) for name in names], mark)

    def _accepted(self, name: str, now: float) -> None:
        alert = self._ledger.alerts[name]
        if alert.accepted_at is None:
            alert.accepted_at = now
            self._on_change()
        if alert.ends_at is not None and not any(_is_due(alert, sent.get(name), now) for sent in self._sent.values()):
            del self._ledger.alerts[name]
            for sent in self._sent.values():
                del sent[name]
            self._on_change()

    def _body(self, alert: Alert, now: float) -> dict[str, Any]:
        page, finding = alert.page, alert.page.finding
        sentences = [finding.detail[:MAX_TEXT], page.spread, page.resolution]
        if page.resolved_at is not None and alert.ends_at is None:
            sentences.append(f"This ended at {iso(page.resolved_at)}, before Alertmanager could be told.")
        annotations = {
            "summary": page.title,
            "description": " ".join(filter(None, sentences)),
            "url": self._link(finding.id),
            "finding_id": finding.id,
            "root": data_text(finding, "root"),
            "runs": str(page.runs) if page.runs else None,
        }
        return {
            "labels": alert.labels,
            "annotations": {name: value for name, value in annotations.items() if value},
            "startsAt": iso(min(page.opened_at, now if alert.ends_at is None else alert.ends_at)),
            "endsAt": iso(now + VALID_FOR if alert.ends_at is None else alert.ends_at),
            "generatorURL": annotations["url"],
        }


def _endpoint(base: str) -> httpx.URL:
    url = httpx.URL(base)
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")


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
    }
    return {name: value for name, value in labels.items() if value}


def _is_due(alert: Alert, sent: _Sent | None, now: float) -> bool:
    if sent is None or sent.ends_at != alert.ends_at:
        return True
    if alert.ends_at is not None:
        return False
    return not 0 <= now - sent.at < (RESEND_EVERY if sent.page is alert.page else REVISE_EVERY)
