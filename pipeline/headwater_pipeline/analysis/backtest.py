"""Other rules over stored events: the incidents that they would have sent, beside those that were."""

import math
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from headwater_pipeline.analysis.analyzer import ticked
from headwater_pipeline.analysis.external_sort import Sorter
from headwater_pipeline.engine.in_process import Engine
from headwater_schemas.event import Event
from headwater_schemas.incident import Incident
from headwater_schemas.rules import Rules
from headwater_schemas.times import parse_time

# A live clock that leaps is taken for an outage of Headwater's own, and so no silence.
_LONGEST_STEP = 20.0
# Two incidents are the same if they were open within this time of each other.
_NEAR_SECONDS = 300.0


class Pairing(Struct):
    """One of the two is None for an incident that the rules would add, or spare."""

    sent: Incident | None
    would_send: Incident | None


class Backtest:
    """Add the events, in any order, and then `run` once. Unlike in `analyze`, the clock is their arrival."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._events = Sorter(Event, attrgetter("arrived"))
        self._first = math.inf

    def add(self, events: list[Event]) -> None:
        self._first = min([self._first, *(event.arrived for event in events)])
        self._events.extend(events)

    def run(self, until: float, progress: Callable[[int], object]) -> list[Incident]:
        if self._first > until:
            return []
        engine = Engine()
        incidents: dict[str, Incident] = {}
        # The latest incident with each key, by which stored triage names it.
        ids: dict[tuple[str, str], str] = {}
        engine.configure(self._rules, self._first)
        for batch, clock in _in_short_steps(ticked(self._events.sorted(), until, self._rules.lateness)):
            batch.sort(key=attrgetter("arrived", "ts"))
            for event in batch:
                if event.type == "triage" and event.id:
                    event.id = ids.get((event.project, event.id), event.id)
            engine.offer_events(batch)
            progress(len(batch))
            for output in engine.advance(clock):
                if isinstance(output, Incident):
                    if output.id not in incidents:
                        ids[output.project, output.key] = output.id
                    incidents[output.id] = output
        return list(incidents.values())


def _in_short_steps(ticks: Iterator[tuple[list[Event], float]]) -> Iterator[tuple[list[Event], float]]:
    before = math.inf
    for batch, clock in ticks:
        while (before := before + _LONGEST_STEP) < clock:
            yield batch, before
            batch = []
        yield batch, (before := clock)


def paired(sent: Iterable[Incident], would_send: Iterable[Incident], since: float) -> list[Pairing]:
    """Those that opened since, in that order. Each is paired with the nearest about the same thing."""
    pairings: list[Pairing] = []
    by_cause: dict[object, list[tuple[Pairing, Incident]]] = {}
    for incident in would_send:
        pairings.append(Pairing(None, incident))
        for name in _names(incident):
            by_cause.setdefault(name, []).append((pairings[-1], incident))
    for old in sorted(sent, key=attrgetter("opened_at")):
        alike = [each for name in _names(old) for each in by_cause.get(name, ()) if not each[0].sent]
        if near := [(pairing, new) for pairing, new in alike if _are_near(old, new)]:
            min(near, key=lambda each: (each[1].key != old.key, abs(_opened(each[1]) - _opened(old))))[0].sent = old
        else:
            pairings.append(Pairing(old, None))
    return sorted((each for each in pairings if _opened_at(each) >= since), key=_opened_at)


def _names(incident: Incident) -> list[object]:
    """The user's own rules differ by their keys alone. Any other incident may have begun from another finding."""
    by_cause = [] if incident.code in ("monitor", "budget") else [(incident.project, incident.cause)]
    return [(incident.project, incident.key), *by_cause]


def _are_near(first: Incident, second: Incident) -> bool:
    ends = [parse_time(each.resolved_at) if each.resolved_at else math.inf for each in (first, second)]
    return max(_opened(first), _opened(second)) <= min(ends) + _NEAR_SECONDS


def _opened(incident: Incident) -> float:
    return parse_time(incident.opened_at)


def _opened_at(pairing: Pairing) -> float:
    return max(_opened(each) for each in (pairing.sent, pairing.would_send) if each)
