"""Messages to a Slack-style webhook, which Mattermost, Discord and others offer too."""

from collections import Counter
from collections.abc import Sequence

from headwater_pipeline.alerts.channel import cut, titled_text
from headwater_pipeline.alerts.chat_text import escape
from headwater_pipeline.alerts.http import Undelivered, request
from headwater_pipeline.alerts.message_channel import Message, MessageChannel, Notice, Size
from headwater_schemas.durations import format_duration

MAX_LINES = 20
MAX_TEXT = 1200
# Slack splits a longer message than the first, and Discord refuses a longer one than the second.
MAX_LENGTH = {Size.FULL: 4000, Size.SHORT: 2000, Size.BARE: 500}


class Slack(MessageChannel):
    # Slack takes about one message a second. What happens meanwhile shares the next one.
    MESSAGE_EVERY = 2.0

    def compose(self, due: Sequence[Notice], now: float, size: Size) -> Message:
        if size is Size.BARE:
            return Message(due[:1], [{"text": self._line(due[0], now, MAX_LENGTH[size], is_bare=True)}])
        counted = due[MAX_LINES:]
        last = [_count(counted)] if counted else []
        room = MAX_LENGTH[size] - sum(_length(line) + 1 for line in last)
        lines = _blocks([self._line(notice, now, room) for notice in due[:MAX_LINES]], room)[0]
        return Message([*due[: len(lines)], *counted], [{"text": "\n".join(lines + last)}])

    def _line(self, notice: Notice, now: float, room: int, is_bare: bool = False) -> str:
        page = notice.page
        if is_bare:
            text = f"{page.title}."
        elif page.resolved_at is not None and notice.told_severity == page.severity:
            # Someone who was told of the problem needs only to hear that it is over.
            text = " ".join(filter(None, (f"{page.title}.", page.spread, page.resolution)))
        else:
            text = titled_text(page, MAX_TEXT)
        project = "" if page.finding.project == "default" else f"[{page.finding.project}] "
        start, end = f"*{_heading(notice, now)}* ", f" <{self.link(page)}|Details>"
        return start + _fit(escape(project + text), room - _length(start + end)) + end


async def post_lines(url: str, lines: list[str], timeout: float) -> None:
    """Post escaped lines as one message, or as several if that is refused. Raises Undelivered."""
    try:
        await request("POST", url, {"text": "\n".join(lines)}, follow_redirects=True, timeout=timeout)
    except Undelivered as error:
        room = MAX_LENGTH[Size.SHORT]
        if not error.is_refusal or _length("\n".join(lines)) <= room:
            raise
        shown = lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], f"And {len(lines) - MAX_LINES:,} more."]
        for block in _blocks([_fit(line, room) for line in shown], room):
            await request("POST", url, {"text": "\n".join(block)}, follow_redirects=True, timeout=timeout)


def _heading(notice: Notice, now: float) -> str:
    page = notice.page
    severity = "Alert" if page.severity == "alert" else "Warning"
    age = format_duration((page.resolved_at or now) - page.opened_at)
    if page.resolved_at is not None:
        return f"Resolved after {age}" if notice.told_severity == page.severity else f"{severity}, resolved after {age}"
    if notice.occasion == "called_again":
        return f"{severity}, needs attention again after {age}"
    if notice.occasion == "opened":
        return severity
    return f"{severity}, escalated" if notice.occasion == "escalated" else f"{severity}, still open after {age}"


def _count(notices: Sequence[Notice]) -> str:
    kinds = Counter(f"{each.page.finding.code} {'resolved' if each.page.resolved_at else 'open'}" for each in notices)
    counts = ", ".join(f"{count:,} {escape(kind)}" for kind, count in kinds.most_common())
    return f"And {len(notices):,} more: {cut(counts, 400)}."


def _length(text: str) -> int:
    """As JavaScript counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2


def _fit(text: str, room: int) -> str:
    if _length(text) <= room:
        return text
    return text.encode("utf-16-le", "replace")[: max(0, room - 1) * 2].decode("utf-16-le", "ignore") + "…"


def _blocks(lines: list[str], room: int) -> list[list[str]]:
    blocks: list[list[str]] = []
    for line in lines:
        if blocks and _length("\n".join([*blocks[-1], line])) <= room:
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return blocks


CHANNEL = Slack
