"""The findings of the agents stage, `spike` and `thrash`: their words, their escalation and their end."""

from typing import Any

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook
from headwater_processors.live.agent import Alarm, LiveStream
from headwater_processors.live.keys import join_key, split_key, subject
from headwater_processors.live.spikes import Spike
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import Severity, finding_key
from headwater_schemas.rules.live import LiveRules

# Short of escalating, a finding is revised only when it has become this much worse.
REVISE_AT = 1.5

_VERBS = {"jump": "jumped to", "burst": "burst to", "climb": "climbed to"}


class Alarms(Struct):
    """A finding resolves after a quiet time by either clock, so that a burst of backfill has the same episodes."""

    book: FindingBook = field(default_factory=FindingBook)
    # The key is that of the stream, with the code added.
    timers: Deadlines = field(default_factory=Deadlines)

    def spike(self, stream: LiveStream, spike: Spike, rules: LiveRules, at: float) -> None:
        usual, ratio = spike.baseline.rate, spike.rate / spike.baseline.rate
        # Between two coarse chunks, silence says nothing.
        quiet = max(rules.quiet, min(2 * (stream.watch.meter.gap or 0.0), 60.0))
        severities = self._sound(stream, "spike", ratio, rules.spike_alert_ratio, quiet, at)
        alarm = stream.alarms["spike"]
        if spike.is_long and not alarm.is_long:
            alarm.is_long, severities = True, severities or ["warn"]
        if severities:
            what = (
                f"{_VERBS[spike.shape]} {spike.rate:.0f} tokens a second, "
                f"{ratio:.1f} times the {spike.baseline.of}'s usual peak of {usual:.0f}."
            )
            what += " It has written far more than the agent usually does." * alarm.is_long
            data = {
                "is_long": alarm.is_long,
                "shape": spike.shape,
                "rate": round(spike.rate, 2),
                "baseline": round(usual, 2),
                "baseline_of": spike.baseline.of,
                "ratio": round(ratio, 2),
            }
            self._report(stream, "spike", severities, what, data, at)

    def thrash(self, stream: LiveStream, changes: int, rules: LiveRules, at: float) -> None:
        if severities := self._sound(stream, "thrash", changes, rules.thrash_alert_changes, rules.quiet, at):
            what = f"went into or out of being stuck or hallucinating {changes} times in "
            data = {"changes": changes, "window_s": float(rules.thrash_window), "state": stream.state}
            self._report(stream, "thrash", severities, f"{what}{format_duration(rules.thrash_window)}.", data, at)

    def resolve(self, stream: LiveStream, code: str, at: float) -> None:
        project, agent, run_id = split_key(stream.key)
        del stream.alarms[code]
        if code == "spike":
            stream.watch.surge = None
        self.timers.cancel(join_key(project, agent, run_id, code))
        self.book.resolve(project, finding_key(agent, code, run_id), at)

    def _sound(
        self, stream: LiveStream, code: str, level: float, alert_level: float, quiet: float, at: float
    ) -> list[Severity]:
        """Keep the alarm going. Returns the severities to report, in order: none if there is no news."""
        self.timers.set(join_key(*split_key(stream.key), code), at + quiet)
        severities: list[Severity] = [] if code in stream.alarms else ["warn"]
        alarm = stream.alarms.setdefault(code, Alarm(0.0, 0.0))
        alarm.quiet_ts = stream.seen_ts + quiet
        if alarm.level < alert_level <= level:
            severities.append("alert")
        elif level >= REVISE_AT * alarm.level:
            severities = ["warn"]
        if severities:
            alarm.level = level
        return severities

    def _report(
        self, stream: LiveStream, code: str, severities: list[Severity], what: str, data: dict[str, Any], at: float
    ) -> None:
        project, agent, run_id = split_key(stream.key)
        for severity in severities:
            self.book.report(
                project,
                finding_key(agent, code, run_id),
                code=code,
                severity=severity,
                at=at,
                agent=agent,
                run_id=run_id or None,
                detail=f"{subject(agent, run_id)} {what}",
                data=data,
                impact=0.3,
                historic=stream.historic,
            )
