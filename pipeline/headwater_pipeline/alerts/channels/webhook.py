"""JSON for a program, signed as the Standard Webhooks specification says."""

import base64
import hmac
from collections.abc import Sequence

import msgspec
import xxhash

from headwater_pipeline.alerts.channel import titled_text
from headwater_pipeline.alerts.http import Undelivered
from headwater_pipeline.alerts.message_channel import Message, MessageChannel, Notice, Size
from headwater_schemas.times import iso

MAX_TEXT = 4000
_SECRET_PREFIX = "whsec_"


class SignedWebhook(MessageChannel):
    OCCASIONS = MessageChannel.OCCASIONS | {"answered"}

    def compose(self, due: Sequence[Notice], now: float, size: Size) -> Message:
        notice, page = due[0], due[0].page
        data = {
            "id": page.id,
            "key": page.key,
            "code": page.incident.code if page.incident else page.finding.code,
            "severity": page.severity,
            "project": page.finding.project,
            "environment": page.environment,
            "services": page.services,
            "cause": page.incident.latest_cause if page.incident else None,
            "title": page.title,
            "text": page.title if size is Size.BARE else titled_text(page, MAX_TEXT),
            "url": self.link(page),
            "state": page.incident.state if page.incident else "open",
            "opened_at": iso(page.opened_at),
            "resolved_at": None if page.resolved_at is None else iso(page.resolved_at),
        }
        body = msgspec.json.encode({"type": f"incident.{notice.occasion}", "timestamp": iso(now), "data": data})
        message_id, timestamp = _message_id(notice), str(int(now))
        signatures = " ".join(sign(key, message_id, timestamp, body) for key in self._keys())
        headers = {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signatures}
        return Message([notice], [body], headers)

    def check_settings(self) -> None:
        super().check_settings()
        self._keys()

    def _keys(self) -> list[bytes]:
        """Several, while a secret is being replaced."""
        try:
            secrets = [each.removeprefix(_SECRET_PREFIX).rstrip("=") for each in self.secret().split()]
            if all(keys := [base64.b64decode(each + "=" * (-len(each) % 4), validate=True) for each in secrets]):
                return keys
        except ValueError:
            pass
        raise Undelivered("its secret must be base64: make one with `openssl rand -base64 32`")


def sign(key: bytes, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def _message_id(notice: Notice) -> str:
    """The same for each try of one message, so that the receiver can drop a repeat."""
    page, occasion = notice.page, notice.occasion
    after = notice.told_at if occasion in ("reminder", "answered") else None
    return "msg_" + xxhash.xxh3_128_hexdigest(
        repr((page.id, occasion, page.severity, page.calls_again, after)).encode()
    )


CHANNEL = SignedWebhook
