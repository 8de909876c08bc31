"""Events for PagerDuty's Events API v2. PagerDuty does its own reminding."""

from collections.abc import Sequence
from typing import Any

from headwater_pipeline.alerts.channel import cut, titled_text
from headwater_pipeline.alerts.message_channel import Message, MessageChannel, Notice, Size
from headwater_processors.paging import Page
from headwater_schemas.times import iso

# PagerDuty takes 1,024 characters. Some of its clients count bytes.
MAX_SUMMARY_BYTES = 1024
MAX_TEXT = 4000


class PagerDuty(MessageChannel):
    OCCASIONS = frozenset({"opened", "escalated", "called_again", "answered", "resolved"})

    def compose(self, due: Sequence[Notice], now: float, size: Size) -> Message:
        notice, page = due[0], due[0].page
        key = _dedup_key(page.id, page.severity, page.calls_again)
        told = _dedup_key(page.id, notice.told_severity, notice.told_calls) if notice.told_severity else None
        events = []
        # One that came and went while PagerDuty was away is still put on record.
        if key != told and (page.resolved_at is None or (notice.was_open and not told)):
            events.append(self._event("trigger", key) | self._alert(page, size))
        if told and told != key:
            events.append(self._event("resolve", told))
        if page.resolved_at is not None:
            events.append(self._event("resolve", key))
        elif page.is_answered:
            events.append(self._event("acknowledge", key))
        return Message([notice], events)

    def _event(self, action: str, key: str) -> dict[str, Any]:
        return {"routing_key": self.secret(), "event_action": action, "dedup_key": key}

    def _alert(self, page: Page, size: Size) -> dict[str, Any]:
        finding, link = page.finding, self.link(page)
        text = page.title if size is Size.BARE else titled_text(page, MAX_TEXT)
        summary = " ".join(("" if finding.project == "default" else f"[{finding.project}] ", text)).split()
        details = {"text": text, "project": finding.project, "environment": page.environment, "services": page.services}
        payload = {
            "summary": " ".join(summary).encode()[:MAX_SUMMARY_BYTES].decode(errors="ignore"),
            "source": cut(finding.project, 255),
            "severity": "critical" if page.severity == "alert" else "warning",
            "timestamp": iso(page.opened_at),
            "component": cut(page.incident.latest_cause.name if page.incident else finding.agent or "", 255),
            "group": cut(page.environment or "", 255),
            "class": page.incident.code if page.incident else finding.code,
            "custom_details": {name: value for name, value in details.items() if value},
        }
        return {
            "payload": {name: value for name, value in payload.items() if value},
            "client": "Headwater",
            "client_url": link,
            "links": [{"href": link, "text": "Open in Headwater"}],
        }


def _dedup_key(page_id: str, severity: str, calls_again: int) -> str:
    """A trigger with an open alert's key wakes no one, so each thing that is news has a key of its own."""
    return f"headwater/{page_id}/{severity}/{calls_again}"


CHANNEL = PagerDuty
