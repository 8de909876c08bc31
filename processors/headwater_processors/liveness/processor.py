"""Liveness under a running clock."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar, Final

from headwater_processors.liveness.checkpointed import LivenessState
from headwater_processors.liveness.coverage import OF_CALLS, Coverage, own_pair
from headwater_processors.liveness.history import CALL_TYPES, HARD_FAILURES, NEVER
from headwater_processors.liveness.observing import observe
from headwater_processors.liveness.verdicts import CALLS, Pair
from headwater_processors.liveness.watch import Terms, Watch
from headwater_processors.processor import Output, Placement, Reads
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.event import PULSE_TYPES, Event
from headwater_schemas.finding import finding_key
from headwater_schemas.rules import Rules
from headwater_schemas.rules.checks import Check

STATE_VERSION: Final = 1
# For each partition. Pairs that a check names are always watched.
MAX_PAIRS: Final = 50_000
# A pair that only a pattern covers is dropped after this long without an event.
RETIRE_AFTER: Final = 30 * 86_400.0
# A `cap_reached` finding resolves once its cap has not been hit for this long.
_CAP_MEMORY: Final = 3_600.0
_MAX_UNCHECKED_PAIRS: Final = 100_000


def _name(pair: Pair) -> str:
    # The last character tells no capability from one that is called `-`.
    return finding_key(*pair) + ("/" if pair.capability is None else "")


class LivenessProcessor:
    """Judges each pair when one of its deadlines comes, or after an event that could change a verdict."""

    READS: ClassVar[Reads] = Reads(
        "capability",
        "status",
        by_type=dict.fromkeys(PULSE_TYPES | {"error"}, ("error_class", "detail", "target", "action", "id"))
        | dict.fromkeys(CALL_TYPES, ("error_class", "detail", "provider", "tool")),
    )

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._state = LivenessState()
        self._coverage = Coverage(())
        self._checks: tuple[Check, ...] = ()
        self._lateness = 0.0
        self._live = False
        self._awaiting_clock = False
        self._check_of: dict[str, Check] = {}
        # A cache of where each pair's events go. None is nowhere.
        self._routes: dict[tuple[str, str, str | None], tuple[str, Watch, Terms] | None] = {}
        # For each agent, how many of its capabilities have been seen and are watched.
        self._capabilities: Counter[Pair] = Counter()
        # The agents whose calls are watched, since one was refused, and how many watches each project has.
        self._refused: set[tuple[str, str]] = set()
        self._held: Counter[str] = Counter()

    def configure(self, rules: Rules, since: float | None) -> None:
        state = self._state
        self._checks, self._lateness, self._live = rules.checks, rules.lateness, since is not None
        self._coverage = Coverage(rules.checks)
        self._routes, self._check_of = {}, {}
        held = state.since
        state.since = {
            check.identity: held.get(check.identity, math.inf if since is None else since) for check in rules.checks
        }
        state.since[OF_CALLS.identity] = held.get(OF_CALLS.identity, math.inf if since is None else since)
        self._awaiting_clock = math.inf in state.since.values()
        pairs = [watch.pair for watch in state.watches.values()]
        self._refused = {(pair.project, pair.agent) for pair in pairs if pair.capability == CALLS}
        self._held = Counter(pair.project for pair in pairs)
        matched = self._rebind()
        for check in rules.checks:
            pair = own_pair(check)
            unwatched = pair not in matched and _name(pair) not in state.watches
            if check.identity not in held and unwatched and self._expects_from(pair):
                self._add(Watch(pair), check, state.now)
        self._capabilities = Counter(
            watch.pair.whole_agent for watch in state.watches.values() if watch.pair.capability and watch.seen
        )

    def _rebind(self) -> set[Pair]:
        """Give each watch its check under the new rules. Returns the patterns that an event has matched."""
        state = self._state
        seen = [watch.pair for watch in state.watches.values() if watch.seen]
        matched = {own_pair(check) for pair in seen for check in self._coverage.patterns_over(pair)}
        for name, watch in list(state.watches.items()):
            check = self._coverage.check_for(watch.pair)
            if check is None or (not watch.seen and own_pair(check) != watch.pair):
                self._drop(name, state.now, "Its check was removed from the rules. It may not have recovered.")
                continue
            self._check_of[name] = check
            if watch.check != check.identity:
                state.reviews.set(name, state.now)
        return matched

    def _expects_from(self, pair: Pair) -> bool:
        """Whether this instance would have seen an event for a check's own pair, had there been one."""
        if "*" in pair.project or "*" in pair.agent:
            # A match may be on any partition, unless this is a file.
            return not self._live
        return self._placement.owns(pair.project, pair.agent)

    def _add(self, watch: Watch, check: Check, now: float) -> None:
        name = _name(watch.pair)
        self._state.watches[name], self._check_of[name] = watch, check
        self._state.reviews.set(name, now)
        self._held[watch.pair.project] += 1
        if watch.pair.capability == CALLS:
            self._refused.add((watch.pair.project, watch.pair.agent))

    def _drop(self, name: str, now: float, why: str | None) -> None:
        watch = self._state.watches.pop(name)
        watch.close(self._state.book, now, why)
        self._state.reviews.cancel(name)
        self._check_of.pop(name, None)
        self._routes.pop(watch.pair, None)
        self._held[watch.pair.project] -= 1
        if not self._held[watch.pair.project]:
            del self._held[watch.pair.project]
        if watch.pair.capability == CALLS:
            self._refused.discard((watch.pair.project, watch.pair.agent))

    def process(self, items: Sequence[Event]) -> None:
        if not self._checks:
            return
        if self._awaiting_clock and items:
            self._start_clock(items[0].arrived)
        refused = self._refused
        for event in items:
            capability = event.capability
            self._observe(event, capability)
            is_call = capability is None and event.type in CALL_TYPES
            if is_call and (
                event.error_class in HARD_FAILURES or (refused and (event.project, event.agent) in refused)
            ):
                self._observe(event, CALLS)

    def _observe(self, event: Event, capability: str | None) -> None:
        try:
            route = self._routes[event.project, event.agent, capability]
        except KeyError:
            route = self._route(Pair(event.project, event.agent, capability), event.arrived)
        if route is not None:
            name, watch, terms = route
            state = self._state
            due = observe(watch, terms, event, state.book)
            if due != math.inf and due < state.reviews.due_at.get(name, math.inf):
                state.reviews.set(name, due)

    def _route(self, pair: Pair, now: float) -> tuple[str, Watch, Terms] | None:
        state, name = self._state, _name(pair)
        check = None if self._capabilities[pair] else self._coverage.check_for(pair)
        if check is None:
            if len(self._routes) < _MAX_UNCHECKED_PAIRS:
                self._routes[pair] = None
            return None
        if name not in state.watches:
            if check.is_pattern and len(state.watches) >= MAX_PAIRS and not self._make_room(pair.project, now):
                self._hit_cap(pair.project, "checked_pairs", MAX_PAIRS, now)
                return None
            self._add(Watch(pair, found_at=now if self._live else NEVER), check, now)
        if not state.watches[name].seen:
            self._drop_stand_ins(pair, now)
        route = self._routes[pair] = name, state.watches[name], self._terms(check)
        return route

    def _make_room(self, project: str, now: float) -> bool:
        """Take it from a project that holds far more. Idleness is no reason: it is what liveness looks for."""
        if 2 * self._held[project] >= MAX_PAIRS or len(self._held) > 0.9 * MAX_PAIRS:
            return False
        largest, count = self._held.most_common(1)[0]
        if count < MAX_PAIRS / 10 or count <= 2 * self._held[project] + 1:
            return False
        spare = sorted(
            (watch.last_arrival - watch.found_at, watch.last_arrival, name)
            for name, watch in self._state.watches.items()
            if watch.pair.project == largest and watch.seen and self._check_of[name].is_pattern
        )
        for _, _, name in spare[: 1 + MAX_PAIRS // 50]:
            self._retire(name, now, "It is no longer watched, at a cap. It may not have recovered.")
        self._hit_cap(largest, "checked_pairs", MAX_PAIRS, now)
        return len(self._state.watches) < MAX_PAIRS

    def _drop_stand_ins(self, pair: Pair, now: float) -> None:
        """Drop the watches that were only there until an event like this one came."""
        watches = self._state.watches
        for check in self._coverage.patterns_over(pair):
            name = _name(own_pair(check))
            if own_pair(check) != pair and name in watches and not watches[name].seen:
                self._drop(name, now, None)
        if pair.capability:
            self._capabilities[pair.whole_agent] += 1
            if _name(pair.whole_agent) in watches:
                self._drop(_name(pair.whole_agent), now, None)

    def _start_clock(self, now: float) -> None:
        since = self._state.since
        since |= {identity: now for identity, at in since.items() if at == math.inf}
        self._awaiting_clock = False

    def tick(self, now: float) -> None:
        state = self._state
        if self._awaiting_clock:
            self._start_clock(now)
        if state.reviews.any_due(now):
            for due, name in state.reviews.pop_due(now):
                # A watch that was made before the first tick is due from when its check was first held.
                self._review(name, min(now, self._terms(self._check_of[name]).since) if due == NEVER else due)
        if state.caps.any_due(now):
            for due, name in state.caps.pop_due(now):
                what, _, project = name.partition("/")
                state.book.resolve_cap(project, what, due)
        state.now = now

    def finish(self, now: float) -> None:
        for name in list(self._state.watches):
            self._review(name, now, final=True)

    def _review(self, name: str, due: float, *, final: bool = False) -> None:
        state = self._state
        watch, check = state.watches[name], self._check_of[name]
        # The history already holds everything that arrived before this tick.
        now = max(due, watch.last_arrival)
        retires_at = self._retirement(watch, check)
        if now >= retires_at:
            self._retire(name, now, "It has been gone for over 30 days, so its pattern no longer covers it.")
            return
        for what, limit in watch.forget(check, now).items():
            self._hit_cap(watch.pair.project, what, limit, now)
        next_review = min(watch.review(self._terms(check), state.book, now, final=final), retires_at)
        if next_review != math.inf:
            state.reviews.set(name, next_review)

    def _terms(self, check: Check) -> Terms:
        return Terms(check, self._lateness, self._state.since[check.identity], self._live)

    def _retirement(self, watch: Watch, check: Check) -> float:
        if not (self._live and check.is_pattern) or not watch.seen:
            return math.inf
        longest = max(check.output_reach, check.heartbeat.seconds if check.heartbeat else 0)
        last = check.schedule.next_after(watch.last_arrival) if check.schedule else watch.last_arrival
        return last + longest + RETIRE_AFTER

    def _retire(self, name: str, now: float, why: str) -> None:
        pair = self._state.watches[name].pair
        self._drop(name, now, why)
        if not pair.capability:
            return
        self._routes.pop(pair.whole_agent, None)
        if self._capabilities[pair.whole_agent] > 1:
            self._capabilities[pair.whole_agent] -= 1
        else:
            del self._capabilities[pair.whole_agent]

    def _hit_cap(self, project: str, what: str, limit: int, now: float) -> None:
        self._state.book.report_cap(project, what, limit, now)
        self._state.caps.set(f"{what}/{project}", now + _CAP_MEMORY)

    def drain(self) -> list[Output]:
        return list(self._state.book.drain())

    def snapshot(self) -> bytes:
        return pack_state(STATE_VERSION, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(STATE_VERSION, snapshot, LivenessState)
