"""What one event does to the watch of its pair."""

import math
from typing import TYPE_CHECKING, Final

from headwater_processors.findings import FindingBook
from headwater_processors.liveness.history import CALL_TYPES, HARD_FAILURES, OUTPUT_TYPES, STREAK
from headwater_processors.liveness.judging import failure_verdicts
from headwater_schemas.event import Event
from headwater_schemas.rules.checks import Check

if TYPE_CHECKING:
    from headwater_processors.liveness.watch import Terms, Watch

# An event that arrives this long after it happened is backfill.
BACKFILL_AGE: Final = 60.0
FORGET_AFTER_EVENTS: Final = 10_000
# A watch with an open finding is judged at most this often, since each revision is stored.
_SHORTEST_REST: Final = 1.0
_LONGEST_REST: Final = 30.0
_MESSAGES_READ_A_SECOND: Final = 2_000


def observe(watch: "Watch", terms: "Terms", event: Event, book: FindingBook) -> float:
    """Take an event. Returns the time by which the watch must be judged because of it."""
    check, history, arrived, kind = terms.check, watch.history, event.arrived, event.type
    at = arrived if arrived < event.ts else event.ts
    watch.last_arrival = arrived
    watch.events_since_forgetting += 1
    if history.failures and kind in OUTPUT_TYPES and (arrived - at > BACKFILL_AGE or arrived < terms.since):
        _record_past_failures(watch, check, event, book)
    if kind in OUTPUT_TYPES or kind == "failed":
        history.observe(check, event, at)
    else:
        if at > history.last_event:
            history.last_event = at
        if kind in CALL_TYPES and watch.pair.capability is not None:
            history.observe_call(event, at)
            if history.failures:
                return max(arrived, rested_at(watch))
    if watch.events_since_forgetting >= FORGET_AFTER_EVENTS:
        return arrived
    if watch.open_keys or watch.doubts or history.retracted or (kind == "failed" and _may_alert(watch, check, event)):
        return max(arrived, rested_at(watch))
    if kind == "accepted" and check.delivery and event.id is not None:
        due = arrived if history.messages[event.id].failed else at + check.delivery.within.seconds
        return max(due, arrived, rested_at(watch))
    # Anything else only moves deadlines later, which is found when they come.
    return math.inf


def rested_at(watch: "Watch") -> float:
    """Judging reads every message, so a watch that holds many is judged less often."""
    rest = min(len(watch.history.messages) / _MESSAGES_READ_A_SECOND, _LONGEST_REST)
    return watch.judged_at + (max(rest, _SHORTEST_REST) if watch.open_keys else rest)


def _may_alert(watch: "Watch", check: Check, failure: Event) -> bool:
    if failure.error_class in HARD_FAILURES or (check.delivery and failure.id is not None):
        return True
    streak = watch.history.failures.get((failure.target, failure.action), {}).get(STREAK)
    return streak is not None and check.streak is not None and streak.count >= check.streak


def _record_past_failures(watch: "Watch", check: Check, success: Event, book: FindingBook) -> None:
    """Keep a record of the failures that backfill or a backlog shows to have come and gone, without paging."""
    lane = (success.target, success.action)
    if success.ts < watch.history.last_event or lane not in watch.history.failures:
        return
    for verdict in failure_verdicts(check, watch.pair, lane, watch.history.failures[lane]):
        if verdict.key not in watch.open_keys:
            verdict.report(book, verdict.onset, *watch.pair, historic=True)
            book.resolve(watch.pair.project, verdict.key, success.ts, "It was over before Headwater read its events.")
