"""Feed the simulation to a running server, and watch what it finds."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress

from headwater_pipeline.demo.script import PROJECT
from headwater_pipeline.demo.timeline import BAD_LINES, history, live
from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.queries.incidents import list_incidents
from headwater_pipeline.queries.scope import list_projects
from headwater_pipeline.store import StoreError
from headwater_pipeline.web.services import Services
from headwater_schemas.decoding import BadInput, decode_lines
from headwater_schemas.event import Event
from headwater_schemas.incident import Incident

_BATCH = 2000
_PACE = 0.25


async def feed(services: Services, hours: float, seed: int) -> None:
    """Until cancelled. A store that already has the project gets no second history."""
    known: list[str] = []
    with suppress(StoreError):
        known = await asyncio.to_thread(list_projects, services.store)
    if PROJECT not in known:
        past = await asyncio.to_thread(history, time.time(), hours, seed)
        for start in range(0, len(past), _BATCH):
            await _send(services, past[start : start + _BATCH])
        await _send(services, *decode_lines(BAD_LINES))
    due: list[Event] = []
    for event in live(time.time(), seed):
        while event.ts > time.time():
            if due:
                await _send(services, due)
                due = []
            await asyncio.sleep(_PACE)
        due.append(event)


async def news(services: Services) -> AsyncIterator[Incident]:
    """Each incident as it opens, escalates or resolves."""
    told: Mapping[str, tuple[str, bool]] = {}
    while True:
        with suppress(StoreError):
            found = await asyncio.to_thread(list_incidents, services.store, PROJECT, state="all")
            states = {incident.id: (incident.severity, incident.resolved_at is None) for incident in found}
            for incident in found:
                if told.get(incident.id) != states[incident.id] and (incident.id in told or not incident.resolved_at):
                    yield incident
            told = states
        await asyncio.sleep(1)


async def _send(services: Services, events: list[Event], rejected: Sequence[BadInput] = ()) -> None:
    while True:
        try:
            return await services.ingest.events(events, rejected)
        except Unavailable as refusal:
            await asyncio.sleep(refusal.retry_after)
