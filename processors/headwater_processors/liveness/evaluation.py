"""Liveness at one moment, from a log. No I/O and no clock."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from headwater_processors.findings import FindingBook
from headwater_processors.liveness.coverage import Coverage, own_pair
from headwater_processors.liveness.history import CALL_TYPES, NEVER, History
from headwater_processors.liveness.judging import judge
from headwater_processors.liveness.verdicts import CALLS, Excuse, Pair, Verdict, excuse_for
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import DEFAULT_PROJECT, Event
from headwater_schemas.finding import SEVERITY_RANK, Finding
from headwater_schemas.plurals import counted
from headwater_schemas.rules import Rules
from headwater_schemas.rules.checks import Check

LINES_SHOWN = 10
_MAX_UNCHECKED_PAIRS = 100_000
_NO_EVENTS = "events/no_events"


@dataclass(frozen=True)
class Evaluation:
    now: float
    checks: int
    # The valid events up to `now`.
    events: int
    # The most severe first, then by key.
    findings: list[Finding]
    # Sentences about checks that saw no event, while the log has a name that is almost theirs.
    hints: list[str]
    _excuses: dict[str, dict[str, Excuse]]
    _judged: set[Pair]

    @property
    def healthy(self) -> bool:
        return all(finding.severity != "alert" for finding in self.findings)

    @property
    def summary(self) -> dict[str, int]:
        count = Counter(finding.severity for finding in self.findings)
        severities = {"alerts": count["alert"], "warnings": count["warn"], "info": count["info"]}
        return {"checks": self.checks, "events": self.events, **severities}

    def why_ended(self, pair: Pair, key: str, last_stood: float) -> str | None:
        """A sentence, if an agent's earlier finding is gone for any other reason than recovery."""
        if not self.events:
            return "The log has no events, so it is not being judged. The agent has not recovered."
        if pair not in self._judged and pair._replace(capability=pair.capability or CALLS) not in self._judged:
            return None if "*" in str(pair) + pair.project else "No check covers it any more."
        return excuse_for(self._excuses.get(pair.project, {}), key, last_stood)


class Evaluator:
    """Takes a log in blocks, in any order of time, so that it never has to be in memory."""

    def __init__(self, rules: Rules, now: float) -> None:
        self._checks, self._now = rules.checks, now
        self._coverage = Coverage(rules.checks)
        self._watched: dict[Pair, tuple[Check, History]] = {}
        # `_watched`, and the pairs that no check covers.
        self._index: dict[tuple[str, str, str | None], tuple[Check, History] | None] = {}
        self._events = self._malformed = 0
        self._first_malformed: list[BadInput] = []

    def add(self, events: Iterable[Event], bad: Iterable[BadInput] = ()) -> None:
        now, index, count = self._now, self._index, 0
        for event in events:
            at = event.ts
            if at > now:
                continue
            count += 1
            try:
                watched = index[event.project, event.agent, event.capability]
            except KeyError:
                watched = self._discover(Pair(event.project, event.agent, event.capability))
            if watched is not None:
                check, history = watched
                history.observe(check, event, at)
            if event.capability is None and event.type in CALL_TYPES:
                self._add_call(event)
        self._events += count
        for line in bad:
            self._malformed += 1
            if len(self._first_malformed) < LINES_SHOWN:
                self._first_malformed.append(line)

    def _add_call(self, event: Event) -> None:
        names = event.project, event.agent, CALLS
        if watched := self._index[names] if names in self._index else self._discover(Pair(*names)):
            watched[1].observe_call(event, event.ts)

    def _discover(self, pair: Pair) -> tuple[Check, History] | None:
        check = self._coverage.check_for(pair)
        # A plain tuple is found sooner than a named one.
        names = pair.project, pair.agent, pair.capability
        if check:
            self._index[names] = self._watched[pair] = check, History(horizon=self._now - check.output_reach)
        elif len(self._index) < _MAX_UNCHECKED_PAIRS:
            self._index[names] = None
        return self._index.get(names)

    def result(self, *, missing: bool = False) -> Evaluation:
        """`missing` says that there was no log at all."""
        book = FindingBook()
        excuses: dict[str, dict[str, Excuse]] = {}
        judged = self._judged() if self._events else {}
        for pair, (check, history) in judged.items():
            judgement = judge(check, pair, history, self._now)
            excuses.setdefault(pair.project, {}).update(judgement.excuses)
            for verdict in judgement.verdicts:
                verdict.report(book, self._now if verdict.onset == NEVER else verdict.onset, *pair)
        for verdict in self._log_verdicts(missing):
            verdict.report(book, self._now, DEFAULT_PROJECT)
        findings = sorted(book.drain(), key=_severity_then_key)
        return Evaluation(
            self._now, len(self._checks), self._events, findings, self._hints(judged), excuses, set(judged)
        )

    def _judged(self) -> dict[Pair, tuple[Check, History]]:
        """The pairs that were seen, and the checks that saw nothing."""
        used = {own_pair(check) for pair in self._watched for check in self._coverage.patterns_over(pair)}
        unseen = {own_pair(check): (check, History()) for check in self._checks if own_pair(check) not in used}
        superseded = {pair.whole_agent for pair in self._watched if pair.capability}
        return unseen | {pair: each for pair, each in self._watched.items() if pair not in superseded}

    def _hints(self, judged: dict[Pair, tuple[Check, History]]) -> list[str]:
        """A misspelt check watches nothing, and with only `streak` or `delivery` it would never say so."""
        unchecked = {_loosely(Pair(*names)): Pair(*names) for names, watched in self._index.items() if not watched}
        return [
            f"no event is from {str(pair)!r} in project {pair.project!r}, "
            f"but some are from {str(alike)!r} in project {alike.project!r}"
            for pair in judged
            if pair not in self._watched and (alike := unchecked.get(_loosely(pair)))
        ]

    def _log_verdicts(self, missing: bool) -> Iterable[Verdict]:
        if not self._events:
            state = "does not exist" if missing else "holds no valid event up to now"
            detail = f"The event log {state}, so no agent can be shown to be working."
            yield Verdict(_NO_EVENTS, "no_events", "alert", detail, {"missing": missing}, self._now)
        if self._malformed:
            shown = self._first_malformed
            detail = (
                f"Skipped {counted(self._malformed, 'unreadable line')} of the event log. "
                f"Line {shown[0].line}: {shown[0].reason}."
            )
            data: dict[str, Any] = {"count": self._malformed, "lines": [each.line for each in shown]}
            data["reasons"] = [each.reason for each in shown]
            yield Verdict("events/malformed_events", "malformed_events", "warn", detail, data, self._now)


def evaluate(rules: Rules, events: Iterable[Event], now: float, bad: Iterable[BadInput] = ()) -> Evaluation:
    """Judge `rules.checks` at `now`, in epoch seconds. Later events are ignored, and `bad` lines are a warning."""
    evaluator = Evaluator(rules, now)
    evaluator.add(events, bad)
    return evaluator.result()


def _loosely(pair: Pair) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(pair)).casefold()))


def _severity_then_key(finding: Finding) -> tuple[int, bytes, str]:
    # agent-pulse compares keys by UTF-16 code unit.
    return SEVERITY_RANK[finding.severity], finding.key.encode("utf-16-be"), finding.project
