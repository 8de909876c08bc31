"""The last detector: it watches the signals, takes every other detector's findings, and keeps the incidents."""

import heapq
from collections.abc import Sequence
from functools import partial

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.incidents.case import Case
from headwater_processors.incidents.desk import Desk, DeskState
from headwater_processors.paging.page import Announcement
from headwater_processors.processor import Output, Placement
from headwater_processors.signals import Signals, SignalsState
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.activity import Activity
from headwater_schemas.drift import DriftChange
from headwater_schemas.finding import Finding
from headwater_schemas.record import Found, Notice
from headwater_schemas.rules import Rules, parse_rules
from headwater_schemas.times import parse_time

FORMAT = 1
# A live clock that leaps this far has stood still, while Headwater or its broker was away.
_LEAP_SECONDS = 30.0

Item = Found | Activity | Notice | DriftChange


class State(Struct):
    signals: SignalsState = field(default_factory=SignalsState)
    desks: dict[str, DeskState] = field(default_factory=dict)
    # A key is the kind of timer, a finding's or an incident's id, and the project.
    timers: Deadlines = field(default_factory=Deadlines)
    # A heap of what waits for the next tick, by time and then by the order in which it came.
    pending: list[tuple[float, int, Found | Notice]] = field(default_factory=list)
    received: int = 0
    clock: float = 0.0
    began_at: float = 0.0


class IncidentProcessor:
    """Findings, activity records and notices in. Signals' findings, `Incident` and `Announcement` out."""

    def __init__(self, placement: Placement) -> None:
        self._state = State()
        self._signals = Signals(self._state.signals)
        self._outputs: list[Output] = []
        self._rules, self._is_live = parse_rules({}), False

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules, self._is_live = rules, since is not None
        for project in list(self._state.desks):
            self._desk(project, max(self._state.clock, since or 0.0)).apply_rules()

    def process(self, items: Sequence[Item]) -> None:
        state = self._state
        for item in items:
            # An item of a stage that lags comes after its time.
            at = max(item.arrived, state.clock)
            if isinstance(item, Activity):
                self._signals.take(item, at)
                self._collect()
            elif isinstance(item, Found):
                self._queue(at, item)
            elif isinstance(item, DriftChange):
                self._signals.take_change(item)
            elif item.event.type == "triage":
                self._queue(at, item)
            elif item.event.type == "change":
                self._signals.take_announced_change(item.event)

    def tick(self, now: float) -> None:
        state = self._state
        if self._is_live and state.clock and now - state.clock > _LEAP_SECONDS:
            self._signals.discount(state.clock, now)
        # Findings, silences and the desks' timers come in one order, however long the tick.
        while True:
            due = min(state.timers.next_due(), self._signals.next_due())
            if state.pending and state.pending[0][0] <= due:
                self._hand_over(*heapq.heappop(state.pending))
            elif due <= now:
                self._signals.tick(due)
                self._fire(due)
            else:
                break
            self._collect()
        state.clock, state.began_at = max(state.clock, now), state.began_at or now

    def finish(self, now: float) -> None:
        self.tick(now)
        for project in list(self._state.desks):
            self._desk(project, self._state.clock).reconsider(may_wait=False)

    def drain(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, State)
        self._signals = Signals(self._state.signals)

    def _queue(self, at: float, item: Found | Notice) -> None:
        self._state.received += 1
        heapq.heappush(self._state.pending, (at, self._state.received, item))

    def _hand_over(self, at: float, number: int, item: Found | Notice) -> None:
        at = self._state.clock = max(self._state.clock, at)
        if isinstance(item, Notice):
            self._desk(item.project, at).triage(item.event)
        elif not self._is_inherited(item.finding):
            self._desk(item.project, at).take(item.finding)
        self._tidy(item.project)

    def _is_inherited(self, finding: Finding) -> bool:
        """It opened under a release without incidents, and the notifier sees it to its end."""
        desk = self._state.desks.get(finding.project)
        is_known = desk is not None and (finding.id in desk.loose or finding.id in desk.case_of)
        began_at = self._state.began_at or self._state.clock
        return finding.revision > 1 and not is_known and parse_time(finding.opened_at) <= began_at

    def _collect(self) -> None:
        """The signals' findings go out, and also to the desks."""
        book = self._state.signals.book
        if book.outbox:
            for found in map(Found.of, book.drain()):
                self._outputs.append(found.finding)
                self._queue(found.arrived, found)

    def _fire(self, now: float) -> None:
        state = self._state
        if state.timers.any_due(now):
            for at, key in state.timers.pop_due(now):
                kind, name, project = key.split("\0", 2)
                state.clock = max(state.clock, at)
                self._desk(project, state.clock).wake(kind, name)
                self._tidy(project)

    def _tidy(self, project: str) -> None:
        if (desk := self._state.desks.get(project)) and desk.is_empty:
            del self._state.desks[project]

    def _desk(self, project: str, at: float) -> Desk:
        state = self._state.desks.get(project) or self._state.desks.setdefault(project, DeskState())
        return Desk(state, self._signals, self._rules, at, partial(self._set_timer, project), self._publish)

    def _set_timer(self, project: str, kind: str, name: str, at: float) -> None:
        self._state.timers.set(f"{kind}\0{name}\0{project}", at)

    def _publish(self, case: Case, at: float) -> None:
        incident = case.publish(at)
        self._outputs.append(incident)
        if not case.is_end_announced:
            case.is_end_announced = incident.resolved_at is not None
            self._outputs.append(Announcement(project=incident.project, incident=incident, finding=case.lead.finding))
