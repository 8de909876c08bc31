"""The liveness rules. Every verdict, streamed or checked once, comes from `judge`."""

from bisect import bisect_left, bisect_right
from math import inf

from headwater_processors.liveness.history import NEVER, STREAK, Failures, History, Lane
from headwater_processors.liveness.verdicts import Excuse, Judgement, Pair, Verdict, iso_or_none, iso_seconds
from headwater_processors.texts import shortened
from headwater_schemas.durations import format_duration
from headwater_schemas.plurals import counted
from headwater_schemas.rules.checks import Cap, Check, Delivery, Expect
from headwater_schemas.rules.fields import Period
from headwater_schemas.rules.schedules import Schedule
from headwater_schemas.rules.windows import local_day

IDS_SHOWN = 10
_WEEK = 7 * 86_400
_INSTANT = 1e-6
_HARD_FAILURE_NAMES = {
    "auth_failure": "authentication failure",
    "config_failure": "configuration failure",
    "quota_exhausted": "quota refusal",
}
_WINDOW_CLOSED = Excuse("Its window closed, so it is not being judged. The agent has not recovered.")
_CAP_REACHED = Excuse("Its cap was reached, which explains the shortfall.")
_CAP_LIFTED = Excuse("Its cap no longer explains the shortfall. The agent has not recovered.")
_AGED_OUT = "The messages are now older than the lookback. They were never delivered."


def judge(check: Check, pair: Pair, history: History, now: float) -> Judgement:
    """`history` holds no event after `now`."""
    judgement = Judgement()
    if check.heartbeat:
        _judge_heartbeat(judgement, check.heartbeat, pair, history.last_event, now)
    if check.schedule:
        _judge_schedule(judgement, check.schedule, pair, history.last_event, now)
    for index, expect in enumerate(check.expects):
        suffix = [f"expect{index}"] if len(check.expects) > 1 else []
        _judge_output(judgement, expect, check.cap, pair, suffix, history, now)
    for lane in history.failures:
        judgement.verdicts += failure_verdicts(check, pair, lane, history.failures[lane])
    if check.delivery:
        _judge_delivery(judgement, check.delivery, pair, history, now)
    return judgement


def _judge_heartbeat(judgement: Judgement, every: Period, pair: Pair, last: float, now: float) -> None:
    deadline = last + every.seconds
    if now < deadline:
        judgement.may_change_at(deadline)
        return
    seen = "has not been seen at all" if last == NEVER else f"has sent nothing since {iso_seconds(last)}"
    detail = f"{pair} {seen}, and should be heard from every {every.text.strip()}."
    data = {"every": every.text, "lastEventAt": iso_or_none(last)}
    judgement.verdicts.append(Verdict(pair.key("silent"), "silent", "alert", detail, data, deadline, every.seconds))


def _judge_schedule(judgement: Judgement, schedule: Schedule, pair: Pair, last: float, now: float) -> None:
    grace = schedule.grace.seconds
    due = schedule.latest_by(now - grace) if last == NEVER else schedule.next_after(last)
    if now < due + grace:
        judgement.may_change_at(due + grace)
        return
    seen = "has not been seen at all" if last == NEVER else f"has sent nothing since {iso_seconds(last)}"
    detail = f"{pair} was due to run at {iso_seconds(due)} ({schedule.cron}, {schedule.zone}), and {seen}."
    data = {"cron": schedule.cron, "dueAt": iso_seconds(due), "lastEventAt": iso_or_none(last)}
    key = pair.key("missed_run")
    judgement.verdicts.append(Verdict(key, "missed_run", "alert", detail, data, due + grace, grace, schedule=schedule))


def _judged_span(expect: Expect, now: float) -> tuple[float, float]:
    """The present or next stretch of time in which the rule is judged."""
    if expect.window is None:
        return NEVER, inf
    for start, end in expect.window.occurrences(now):
        if start + expect.per.seconds < end:
            return start + expect.per.seconds, end
    return now + _WEEK, now + _WEEK


def _judge_output(
    judgement: Judgement, expect: Expect, cap: Cap | None, pair: Pair, suffix: list[str], history: History, now: float
) -> None:
    outputs, per = history.sorted_outputs(), expect.per.seconds
    runs_short_at = outputs[-expect.min] + per if len(outputs) >= expect.min else NEVER
    if now < runs_short_at:
        judgement.may_change_at(runs_short_at)
        return
    short_key, cap_key = pair.key("below_expected", *suffix), pair.key("at_cap", *suffix)
    start, end = _judged_span(expect, now)
    judgement.may_change_at(start if now < start else end)
    if now < start:
        judgement.excuses |= {short_key: _WINDOW_CLOSED, cap_key: _WINDOW_CLOSED}
        return

    count = len(outputs) - bisect_right(outputs, now - per)
    last = max([history.old_output, *outputs[-1:]])
    data = {"count": count, "min": expect.min, "per": expect.per.text, "lastOutputAt": iso_or_none(last)}
    hours = f" ({expect.window.text})" if expect.window else ""
    shortfall = f"{counted(count, 'output')} in {expect.per.text.strip()}, against a minimum of {expect.min:,}{hours}"
    onset = max(start, runs_short_at)
    used, capped_until = _cap_use(cap, outputs, now) if cap else (0, NEVER)
    if cap and used >= cap.max:
        period = f"in {cap.per.text.strip()}" if cap.per else "today"
        detail = f"{pair} is at its cap, with {used:,} of {cap.max:,} {period}. That explains {shortfall}."
        data |= {"capCount": used, "capMax": cap.max, "capPer": cap.per.text if cap.per else "day"}
        judgement.verdicts.append(Verdict(cap_key, "at_cap", "info", detail, data, max(onset, last), per))
        judgement.excuses[short_key] = _CAP_REACHED
        judgement.may_change_at(capped_until)
    else:
        latest = "None has been seen at all." if last == NEVER else f"The last was at {iso_seconds(last)}."
        detail = f"{pair} produced {shortfall}. {latest}"
        onset = max(onset, capped_until)
        judgement.verdicts.append(Verdict(short_key, "below_expected", "alert", detail, data, onset, per))
        judgement.excuses[cap_key] = _CAP_LIFTED


def _cap_use(cap: Cap, outputs: list[float], now: float) -> tuple[int, float]:
    """The output in the cap's period, and when the cap stops, or last stopped, explaining a shortfall."""
    filled_from = outputs[-cap.max] if len(outputs) >= cap.max else NEVER
    if cap.per:
        start, lifts = now - cap.per.seconds, filled_from + cap.per.seconds + _INSTANT
    else:
        start = local_day(now, cap.zone)[0]
        lifts = NEVER if filled_from == NEVER else local_day(filled_from, cap.zone)[1]
    return len(outputs) - bisect_left(outputs, start), lifts


def failure_verdicts(check: Check, pair: Pair, lane: Lane, by_code: dict[str, Failures]) -> list[Verdict]:
    target, action = (name and shortened(name) for name in lane)
    work = " on ".join(name for name in (action, target) if name)
    verdicts = []
    for code, failures in by_code.items():
        threshold = check.streak if code == STREAK else 1
        if threshold is None or failures.count < threshold:
            continue
        first, last = failures.first_at, failures.times[-1]
        data = {"target": target, "action": action, "count": failures.count}
        data |= {"firstAt": iso_seconds(first), "lastAt": iso_seconds(last), "error": failures.error}
        if code == STREAK:
            data["threshold"] = threshold
            what = f"{counted(failures.count, 'failure')} in a row over {format_duration(last - first)}"
        else:
            what = counted(failures.count, _HARD_FAILURE_NAMES[code])
        detail = f"{pair} had {what}{f' ({work})' if work else ''}, and no success since."
        detail += f" The last was at {data['lastAt']}" + (f": {failures.error}" if failures.error else ".")
        onset = failures.times[max(0, threshold - 1 - failures.untimed)]
        verdicts.append(Verdict(pair.key(code, target, action), code, "alert", detail, data, onset, cause=first))
    return verdicts


def _judge_delivery(judgement: Judgement, delivery: Delivery, pair: Pair, history: History, now: float) -> None:
    within, horizon, key = delivery.within.seconds, now - delivery.reach, pair.key("undelivered")
    lost: list[tuple[float, str]] = []
    checked = failed = 0
    aged_out = NEVER
    for name, message in history.messages.items():
        accepted = message.accepted_after(horizon)
        if accepted is None:
            if not message.delivered and message.accepted_at is not None:
                aged_out = max(aged_out, message.accepted_at + delivery.reach)
        elif message.failed or now >= accepted + within:
            checked += 1
            if not message.delivered:
                lost.append((accepted, name))
                failed += message.failed
        elif not message.delivered:
            judgement.may_change_at(accepted + within)
    if not lost:
        judgement.excuses[key] = Excuse(_AGED_OUT, aged_out)
        return

    lost.sort(key=lambda each: each[0])
    oldest_at, oldest = lost[0]
    ids = [shortened(name) for _, name in lost[:IDS_SHOWN]]
    detail = (
        f"{len(lost):,} of {counted(checked, 'accepted message')} from {pair} did not arrive "
        f"within {delivery.within.text.strip()}{f' ({failed:,} failed)' if failed else ''}: {', '.join(ids)}"
        + (f" and {len(lost) - len(ids):,} more." if len(lost) > len(ids) else ".")
    )
    data = {"count": len(lost), "checked": checked, "failed": failed, "ids": ids, "within": delivery.within.text}
    onset = min(oldest_at + within, now)
    judgement.verdicts.append(Verdict(key, "undelivered", "alert", detail, data, onset, cause=oldest))
    judgement.may_change_at(oldest_at + delivery.reach)
