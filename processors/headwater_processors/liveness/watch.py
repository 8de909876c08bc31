"""One pair under a running clock: when its verdicts become findings, and when to look at it again."""

from typing import NamedTuple

from msgspec import Struct, field

from headwater_processors.findings import FindingBook
from headwater_processors.liveness import observing
from headwater_processors.liveness.history import NEVER, STREAK, History
from headwater_processors.liveness.judging import judge
from headwater_processors.liveness.observing import BACKFILL_AGE
from headwater_processors.liveness.verdicts import Pair, Verdict, excuse_for
from headwater_schemas.event import Event
from headwater_schemas.rules.checks import Check

_FORGET_EVERY = 3_600.0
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


class Watch(Struct, omit_defaults=True, gc=False):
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
        return observing.observe(self, terms, event, book)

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
                watched_from = verdict.sure_from(max(terms.since, self.found_at))
                sure_at = max(doubt.noticed, watched_from) + (0.0 if final else self._patience(verdict, terms, now))
                if now < sure_at:
                    self.doubts[key] = doubt
                    next_review = min(next_review, sure_at)
                    continue
                opened_at = max(doubt.onset, watched_from) if verdict.needs else doubt.onset
            verdict.report(book, opened_at, *self.pair)
            self.open_keys.append(key)
        # Rounding must not leave a deadline in the past, where it would come due for ever.
        return max(next_review, now + 1e-6, observing.rested_at(self) if self.history.messages else NEVER)

    def _patience(self, verdict: Verdict, terms: Terms, now: float) -> float:
        """How long a verdict must stand, from when it was noticed, before it opens."""
        if verdict.needs or verdict.code == "undelivered":
            return terms.lateness
        if not terms.live:
            return 0.0
        # A success that follows a fresh hard failure ends it, but does not make it untrue.
        return 0.0 if verdict.code != STREAK and now - verdict.onset <= terms.lateness else terms.lateness

    def forget(self, check: Check, now: float) -> dict[str, int]:
        """Now and then, bound the history. Returns the caps that were reached."""
        if now < self.forgot_at + _FORGET_EVERY and self.events_since_forgetting < observing.FORGET_AFTER_EVENTS:
            return {}
        self.forgot_at, self.events_since_forgetting = now, 0
        return self.history.forget(check, now)

    def close(self, book: FindingBook, now: float, why: str | None) -> None:
        for key in self.open_keys:
            book.resolve(self.pair.project, key, now, why)
