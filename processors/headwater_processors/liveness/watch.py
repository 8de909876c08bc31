"""One pair under a running clock: when its verdicts become findings, and when to look at it again."""

from math import inf
from typing import NamedTuple

from msgspec import Struct, field

from headwater_processors.findings import FindingBook
from headwater_processors.liveness.history import HARD_FAILURES, NEVER, OUTPUT_TYPES, STREAK, History
from headwater_processors.liveness.judging import failure_verdicts, judge
from headwater_processors.liveness.verdicts import Pair, Verdict, excuse_for
from headwater_schemas.event import Event
from headwater_schemas.rules.checks import Check

# An event that arrives this long after it happened is backfill.
BACKFILL_AGE = 60.0
# A watch with an open finding is judged at most this often, since each revision is stored.
_SHORTEST_REST = 1.0
_LONGEST_REST = 30.0
_MESSAGES_READ_A_SECOND = 2_000
_FORGET_EVERY = 3_600.0
_FORGET_AFTER_EVENTS = 10_000
_RULE_CHANGED = "Its check was changed, and no longer finds this."


class Terms(NamedTuple):
    """What a watch is judged by."""

    check: Check
    lateness: float
    # When the check was first held.
    since: float
    # False for a file, in which no event is late.
    live: bool


class Doubt(Struct, array_like=True):
    """A verdict that a late event could still reverse."""

    cause: float | str | None
    onset: float
    noticed: float


class Watch(Struct, omit_defaults=True):
    pair: Pair
    history: History = field(default_factory=History)
    # The identity of the check that it was last judged by.
    check: str = ""
    # When a pattern found it.
    found_at: float = NEVER
    last_arrival: float = NEVER
    judged_at: float = NEVER
    forgot_at: float = NEVER
    events_since_forgetting: int = 0
    doubts: dict[str, Doubt] = field(default_factory=dict)
    open_keys: list[str] = field(default_factory=list)

    @property
    def seen(self) -> bool:
        return self.last_arrival != NEVER

    def observe(self, terms: Terms, event: Event, book: FindingBook) -> float:
        """Take an event. Returns the time by which the watch must be judged because of it."""
        check, arrived, kind = terms.check, event.arrived, event.type
        at = arrived if arrived < event.ts else event.ts
        self.last_arrival = arrived
        self.events_since_forgetting += 1
        if self.history.failures and kind in OUTPUT_TYPES and (arrived - at > BACKFILL_AGE or arrived < terms.since):
            self._record_past_failures(check, event, book)
        self.history.observe(check, event, at)
        if self.events_since_forgetting >= _FORGET_AFTER_EVENTS:
            return arrived
        if (
            self.open_keys
            or self.doubts
            or self.history.retracted
            or (kind == "failed" and self._may_alert(check, event))
        ):
            return max(arrived, self._rested_at())
        if kind == "accepted" and check.delivery and event.id is not None:
            due = arrived if self.history.messages[event.id].failed else at + check.delivery.within.seconds
            return max(due, arrived, self._rested_at())
        # Anything else only moves deadlines later, which is found when they come.
        return inf

    def _may_alert(self, check: Check, failure: Event) -> bool:
        if failure.error_class in HARD_FAILURES or (check.delivery and failure.id is not None):
            return True
        streak = self.history.failures.get((failure.target, failure.action), {}).get(STREAK)
        return streak is not None and check.streak is not None and streak.count >= check.streak

    def _record_past_failures(self, check: Check, success: Event, book: FindingBook) -> None:
        """Keep a record of the failures that backfill or a backlog shows to have come and gone, without paging."""
        lane = (success.target, success.action)
        if success.ts < self.history.last_event or lane not in self.history.failures:
            return
        for verdict in failure_verdicts(check, self.pair, lane, self.history.failures[lane]):
            if verdict.key not in self.open_keys:
                verdict.report(book, verdict.onset, *self.pair, historic=True)
                book.resolve(
                    self.pair.project, verdict.key, success.ts, "It was over before Headwater read its events."
                )

    def review(self, terms: Terms, book: FindingBook, now: float, *, final: bool = False) -> float:
        """Open, revise and resolve findings. Returns when to do so next. If `final`, no late event can come."""
        judgement = judge(terms.check, self.pair, self.history, now)
        standing = {verdict.key: verdict for verdict in judgement.verdicts}
        for key in self.open_keys:
            if key not in standing:
                why = excuse_for(judgement.excuses, key, self.judged_at)
                book.resolve(self.pair.project, key, now, why if self.check == terms.check.identity else _RULE_CHANGED)
        was_open, earlier_doubts = set(self.open_keys), self.doubts
        self.open_keys, self.doubts, self.judged_at, self.check = [], {}, now, terms.check.identity
        next_review = judgement.holds_until
        for key, verdict in standing.items():
            opened_at = now
            if key not in was_open:
                doubt = earlier_doubts.get(key)
                if doubt is None or doubt.cause != verdict.cause:
                    backfilled = not verdict.needs and now - verdict.onset > BACKFILL_AGE
                    doubt = Doubt(verdict.cause, now if backfilled else verdict.onset, now)
                watched_from = max(terms.since, self.found_at) + verdict.needs
                sure_at = max(doubt.noticed, watched_from) + (0.0 if final else self._patience(verdict, terms, now))
                if now < sure_at:
                    self.doubts[key] = doubt
                    next_review = min(next_review, sure_at)
                    continue
                opened_at = max(doubt.onset, watched_from) if verdict.needs else doubt.onset
            verdict.report(book, opened_at, *self.pair)
            self.open_keys.append(key)
        # Rounding must not leave a deadline in the past, where it would come due for ever.
        return max(next_review, now + 1e-6, self._rested_at() if self.history.messages else NEVER)

    def _patience(self, verdict: Verdict, terms: Terms, now: float) -> float:
        """How long a verdict must stand, from when it was noticed, before it opens."""
        if verdict.needs or verdict.code == "undelivered":
            return terms.lateness
        if not terms.live:
            return 0.0
        # A success that follows a fresh hard failure ends it, but does not make it untrue.
        return 0.0 if verdict.code != STREAK and now - verdict.onset <= terms.lateness else terms.lateness

    def _rested_at(self) -> float:
        """Judging reads every message, so a watch that holds many is judged less often."""
        rest = min(len(self.history.messages) / _MESSAGES_READ_A_SECOND, _LONGEST_REST)
        return self.judged_at + (max(rest, _SHORTEST_REST) if self.open_keys else rest)

    def forget(self, check: Check, now: float) -> dict[str, int]:
        """Now and then, bound the history. Returns the caps that were reached."""
        if now < self.forgot_at + _FORGET_EVERY and self.events_since_forgetting < _FORGET_AFTER_EVENTS:
            return {}
        self.forgot_at, self.events_since_forgetting = now, 0
        return self.history.forget(check, now)

    def close(self, book: FindingBook, now: float, why: str | None) -> None:
        for key in self.open_keys:
            book.resolve(self.pair.project, key, now, why)
