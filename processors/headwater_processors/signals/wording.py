"""A trouble in a measure, as a report."""

import math
from typing import cast

from headwater_processors.signals.measures import Measure
from headwater_processors.signals.reports import Report, clock, dollars, listed, percent
from headwater_processors.signals.rises import Sums
from headwater_processors.signals.signal import Signal, Trouble
from headwater_schemas.activity import NEGLIGIBLE_MS
from headwater_schemas.incident import Cause, CauseKind, Evidence, Reading, Unit
from headwater_schemas.plurals import counted

_SIBLINGS = 5
FLAG_WORDS = {
    "truncated": ("is having its answers cut off", "an answer truncated at the token limit"),
    "refusal": ("is refusing", "a refusal"),
    "empty": ("is returning empty results", "an empty result"),
    "malformed": ("is giving malformed output", "malformed output"),
    "repetitive": ("is repeating itself", "repetitive output"),
    "frustration": ("is frustrating its users", "a frustrated user"),
}
_FLAG_CHECKS = {
    "truncated": "Check its limit on output tokens, and whether its answers have grown.",
    "refusal": "Read a refusal in an example run, and look at what changed in its prompt or model.",
    "empty": "Check what it reads from: an index, a database, a filter, a permission.",
}
_FAILURE_CHECKS = {
    "provider": "Check {name}'s status page, and your key and limits there.",
    "model": "Check your rate limits for {name}, and its provider's status page.",
    "tool": "Check what {name} connects to, and its credentials.",
    "tenant": "Check {name}'s account: its credentials, its permissions and its data.",
    "user": "Read what {name} is sending in an example run.",
}


def report_of(
    measure: Measure, kind: str, what: str, signal: Signal, trouble: Trouble, at: float, has_users: bool
) -> Report:
    harm, sums = trouble.harm, trouble.sums
    cause = Cause(cast(CauseKind, trouble.part[0]), trouble.part[1])
    user = harm.only_user() if measure.is_share and has_users else None
    cause = Cause("user", user) if user else cause
    evidence = Evidence(hurt=harm.hurt(), error=harm.error(), example_runs=harm.example_runs)
    evidence.readings = [
        _reading(measure, what, cause, sums, trouble.has_history),
        *_siblings(measure, what, signal, trouble),
    ]
    evidence.candidates = [] if user else _candidates(trouble)
    since = f"since {clock(sums.at, at)}"
    excess = max(sums.now - sums.usual, trouble.latest.now - trouble.latest.usual)
    level = excess if measure.is_share or what == "uncached" else math.expm1(excess)
    report = Report(
        measure.code,
        "warn" if user else measure.severity,
        cause,
        "",
        "",
        "",
        sums.at,
        level,
        harm.scope(),
        evidence,
        what,
    )
    if not measure.is_share:
        evidence.hurt.runs = round(harm.total / max(1, len(evidence.hurt.agents)))
        _word_level(report, kind, what, sums, since)
    elif what == "failed":
        _word_failures(report, kind, trouble, since)
    else:
        flag = what.removeprefix("flag:")
        report.predicate, noun = FLAG_WORDS.get(flag, (f"is often flagged {flag}", f"the flag {flag}"))
        report.extent = f"{percent(sums.now)} of its runs {since} had {noun} (usually {percent(sums.usual)})."
        report.who = _who(report, f"That is {counted(evidence.hurt.runs, 'run')}")
        report.checks = [_FLAG_CHECKS[flag]] if flag in _FLAG_CHECKS else []
    return report


def _word_failures(report: Report, kind: str, trouble: Trouble, since: str) -> None:
    sums, harm, cause = trouble.sums, trouble.harm, report.cause
    usually = f"usually {percent(sums.usual)}" if trouble.has_history else "it has no history yet"
    if kind == "run":
        report.predicate, extent = "is failing its runs", f"{percent(sums.now)} of runs"
    else:
        report.predicate = "is failing" if cause.kind in ("provider", kind) else f"has failing {kind} calls"
        extent = f"{percent(sums.failed_calls / max(1, sums.calls))} of calls"
    if cause.kind == "user":
        extent, usually = counted(round(harm.runs), "run"), "other users are well"
    report.extent = f"{extent} {since} ({usually})" + (f": {harm.error()}" if harm.error() else "")
    report.extent = report.extent.removesuffix(".") + "."
    hit = (
        f"{counted(harm.failed_runs, 'run')} failed"
        if harm.failed_runs
        else f"It hit {counted(round(harm.runs), 'run')}"
    )
    report.who = _who(report, hit, harm.failed_runs)
    if harm.refused > harm.total / 2 and kind == "model":
        report.checks = ["Check the API key, and the account's credit and quota."]
    elif cause.kind in _FAILURE_CHECKS:
        report.checks = [_FAILURE_CHECKS[cause.kind].format(name=cause.name)]


def _word_level(report: Report, kind: str, what: str, sums: Sums, since: str) -> None:
    now, usual = _shown(what, sums.now), _shown(what, sums.usual)
    if what == "time":
        times = now / max(usual, 1e-3)
        size = " for output of that length" * (kind == "model")
        report.predicate = "is slow"
        report.extent = (
            f"A {kind} call takes {now:.2g} s {since}, {times:.1f} times its usual latency of {usual:.2g} s{size}."
        )
        if report.cause.kind not in ("provider", "model", "tool"):
            report.checks = ["See whether its prompts have grown, and check its host and its route to the provider."]
        models = [each.name for each in report.evidence.candidates if each.kind == "model"]
        if report.cause.kind == "agent" and models:
            report.predicate = f"is slow on {models[0]}"
            report.checks.insert(
                0, f"Try {models[0]} from elsewhere, to tell whether it or {report.cause.name} is slow."
            )
    elif what == "uncached":
        report.predicate = "has lost its prompt cache"
        report.extent = (
            f"The cache holds {percent(now)} of its input {since} (usually {percent(usual)}), so calls cost more."
        )
    else:
        report.predicate = "costs more a run"
        report.extent = f"A run costs {dollars(now)} {since}, {now / usual:.1f} times the usual {dollars(usual)}."
    hurt = report.evidence.hurt
    places = [name for name in hurt.services or hurt.agents if name != report.cause.name]
    report.who = f"It is felt in {listed(places)}." if places else ""


def _who(report: Report, opening: str, runs: int = 0) -> str:
    hurt = report.evidence.hurt
    places = [name for name in hurt.services or hurt.agents if name != report.cause.name]
    users = f", for {counted(min(hurt.users, runs or hurt.users), 'user')}" if hurt.users > 1 else ""
    return opening + (f", in {listed(places)}" if places else "") + f"{users}."


def _shown(what: str, value: float) -> float:
    """From the scale on which it is tested to the one that people know."""
    if what == "time":
        return max(0.0, math.exp(value) - NEGLIGIBLE_MS) / 1000
    return math.exp(value) if what == "cost" else max(0.0, 1 - value) if what == "uncached" else min(1.0, value)


def _reading(measure: Measure, what: str, cause: Cause, sums: Sums, has_history: bool = True) -> Reading:
    named: dict[str, tuple[str, Unit]] = {
        "failed": ("failures", "share"),
        "time": ("time a call", "seconds"),
        "uncached": ("input read from cache", "share"),
        "cost": ("cost a run", "usd"),
    }
    label, unit = named.get(what, (f"runs flagged {what.removeprefix('flag:')}", "share"))
    usual = float(f"{_shown(what, sums.usual):.4g}") if has_history else None
    value = float(f"{_shown(what, sums.now):.4g}")
    return Reading(kind=cause.kind, name=cause.name, what=label, unit=unit, value=value, usual=usual)


def _siblings(measure: Measure, what: str, signal: Signal, trouble: Trouble) -> list[Reading]:
    """Parts of the same kind that have been heard since the onset, the busiest first."""
    kind, readings = trouble.part[0], []
    # Beside a part that nearly always fails, one good run already says much.
    enough = 1 if measure.is_share and trouble.sums.now > 0.9 else 3
    for part, latest in sorted(signal.latest.items(), key=lambda each: -each[1].runs):
        is_other = part[0] == kind and part[1] != trouble.part[1]
        is_sibling = is_other and latest.at >= trouble.sums.at and latest.runs >= enough
        if is_sibling and f"{kind}:{part[1]}" not in trouble.harm.scope():
            reading = _reading(measure, what, Cause(cast(CauseKind, kind), part[1]), latest)
            reading.is_well = latest.now - latest.usual < measure.least / 2 and part not in signal.troubles
            readings.append(reading)
    return readings[:_SIBLINGS]


def _candidates(trouble: Trouble) -> list[Cause]:
    """A rival that only contains the cause, or is another name for it, says nothing new."""
    wider = {"project", "service"} | ({"model", "provider"} if trouble.part[0] in ("model", "provider") else set())
    rivals = dict.fromkeys(part[:2] for part in trouble.rivals if part[0] not in wider)
    return [Cause(cast(CauseKind, kind), name) for kind, name in rivals][:3]
