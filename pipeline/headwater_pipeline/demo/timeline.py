"""When things happen: hours of history with a bad release in them, then live traffic with faults."""

import math
import random
from collections.abc import Iterator
from itertools import count
from operator import attrgetter
from typing import Any

from headwater_pipeline.demo import faults, team
from headwater_pipeline.demo.script import PROJECT, Script
from headwater_schemas.event import Event

RULES: dict[str, Any] = {
    "defaults": {"project": PROJECT},
    "checks": [
        {"agent": "indexer", "capability": "index", "heartbeat": {"every": "20s"}},
        {"agent": "mailer", "capability": "newsletter", "streak": {"failures": 3}},
    ],
}
BAD_LINES = (
    b'{"ts": "today", "project": "research-desk", "agent": "mailer", "type": "action", "capability": "newsletter"}\n'
    b'{"ts": 1790000000, "project": "research-desk", "agent": "analyst", "type": "llm_call", "input_tokens": "many"}\n'
    b"Traceback (most recent call last):\n"
)

# Recent enough to page: what backfill shows of the more distant past does not.
_RELEASED_AGO = 50 * 60
_HISTORY_GAP, _LIVE_GAP = 45.0, 10.0
_CYCLE = 300.0
_time = attrgetter("ts")


def history(now: float, hours: float = 5, seed: int = 1) -> list[Event]:
    """Finished runs up to `now`, in order of time. The release comes 50 minutes before the end."""
    rng, start, release = random.Random(seed), now - hours * 3600, now - _RELEASED_AGO
    events = [
        _change(start + (release - start) * 0.4, "analyst", "config", "pool_size=4", "pool_size=8"),
        _change(release, "researcher", "prompt", team.OLD_PROMPT, team.NEW_PROMPT),
        *faults.chores(start, now, 120),
    ]
    for run in _traffic(rng, start, now, _HISTORY_GAP, release, math.inf):
        if run.now < now:
            events += run.events
    return sorted(events, key=_time)


def live(start: float, seed: int = 1) -> Iterator[Event]:
    """Endless traffic with token streams, in order of time. The faults come again every five minutes."""
    rng, waiting = random.Random(f"live {seed}"), list[Event]()
    for cycle in count():
        begin = start + cycle * _CYCLE
        end = begin + _CYCLE
        waiting += faults.chores(begin, end, 2.5, faulty=True)
        waiting += faults.help_desk(random.Random(f"help {seed} {cycle}"), begin, end)
        for run in _traffic(rng, begin, end, _LIVE_GAP, -math.inf, start):
            waiting += run.events
        for fault, task_type in ((faults.hang, "transcript"), (faults.runaway, "digest"), (faults.loop, "factcheck")):
            run = Script(rng, begin + 1, task_type, team.NEW_VERSION, start)
            fault(run)
            waiting += run.events
        waiting.sort(key=_time)
        yield from (event for event in waiting if event.ts < end)
        waiting = [event for event in waiting if event.ts >= end]


def _traffic(
    rng: random.Random, start: float, end: float, gap: float, release: float, streams_from: float
) -> Iterator[Script]:
    at = start
    while at < end:
        released = at >= release
        task_type = "translation" if rng.random() < 0.2 else "briefing"
        run = Script(rng, at, task_type, team.NEW_VERSION if released else team.OLD_VERSION, streams_from)
        if task_type == "briefing":
            team.report(run, released)
        else:
            team.translation(run)
        yield run
        at += gap * rng.uniform(0.4, 1.2)


def _change(ts: float, agent: str, what: Any, before: str, after: str) -> Event:
    return Event(
        ts=round(ts, 3),
        agent=agent,
        type="change",
        project=PROJECT,
        event_id=f"change-{ts:.3f}",
        what=what,
        before=before,
        after=after,
    )
