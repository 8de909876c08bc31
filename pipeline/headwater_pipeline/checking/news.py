"""What a run has to tell the webhook, given what earlier runs told it. No I/O."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from headwater_pipeline.alerts.chat_text import escape
from headwater_pipeline.checking.state import Told, key_prefix
from headwater_processors.liveness import Evaluation
from headwater_processors.liveness.verdicts import Pair, iso_seconds
from headwater_schemas.durations import format_duration
from headwater_schemas.plurals import counted
from headwater_schemas.times import parse_time


@dataclass
class News:
    # The state to save once the text is delivered.
    told: dict[str, Told] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    # Lines by `alert`, `warn` and `resolved`.
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, kind: str, told: Told, rest: str) -> None:
        who = key_prefix(told.project) + (f"{told.agent}/{told.capability or '-'}" if told.agent else "event log")
        self.lines.append(escape(f"[{kind.upper()}] {who} {told.code}{rest}"))
        self.counts[kind] += 1

    @property
    def text(self) -> str:
        parts = {
            "alert": f"{self.counts['alert']} alerting",
            "warn": counted(self.counts["warn"], "warning"),
            "resolved": f"{self.counts['resolved']} resolved",
        }
        heading = ", ".join(part for kind, part in parts.items() if self.counts[kind])
        return "\n".join([f"Headwater: {heading}", *self.lines])


def gather_news(evaluation: Evaluation, earlier: dict[str, Told], cooldown: float) -> News:
    """New alerts and warnings, those past their cooldown, and those that ended."""
    news, now, stamp = News(), evaluation.now, iso_seconds(evaluation.now)
    for finding in evaluation.findings:
        if finding.severity == "info":
            continue
        name = key_prefix(finding.project) + finding.key
        told = Told(
            stamp,
            stamp,
            finding.agent,
            finding.capability,
            finding.code,
            finding.severity,
            finding.detail,
            finding.project,
        )
        before = earlier.get(name)
        if before is None:
            news.add(finding.severity, told, f": {finding.detail}")
        elif now - _time(before.last_notified) >= cooldown:
            told = replace(told, first_seen=before.first_seen)
            news.add(finding.severity, told, f": {finding.detail} (still open after {_age(before, now)})")
        else:
            told = replace(told, first_seen=before.first_seen, last_notified=before.last_notified)
        news.told[name] = told
    for name, before in earlier.items():
        if name not in news.told:
            why = _why_ended(evaluation, name, before)
            news.add("resolved", before, f", after {_age(before, now)}" + (f". {why}" if why else ""))
    return news


def _why_ended(evaluation: Evaluation, name: str, told: Told) -> str | None:
    if told.agent is None:
        return None
    pair = Pair(told.project, told.agent, told.capability)
    return evaluation.why_ended(pair, name.removeprefix(key_prefix(told.project)), _time(told.last_notified))


def _age(told: Told, now: float) -> str:
    return format_duration(now - (_time(told.first_seen) or now))


def _time(text: str) -> float:
    """A time that was edited into nonsense reads as long ago: a repeat is better than silence."""
    try:
        return parse_time(text)
    except ValueError:
        return 0.0
