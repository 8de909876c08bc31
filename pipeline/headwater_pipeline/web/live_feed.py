"""One poll of the store for each watched project, shared by all who watch it."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from headwater_pipeline.queries.agents import list_agents
from headwater_pipeline.queries.findings import list_findings
from headwater_pipeline.queries.live import rates_since
from headwater_pipeline.store import Store, StoreError

log = logging.getLogger(__name__)

Row = dict[str, Any]

WINDOW_SECONDS = 600
MAX_POINTS, MAX_AGENTS, MAX_MARKERS = 50_000, 200, 200
# A client this many messages behind is dropped. It can resume from the last id that it read.
MAX_BEHIND = 20
# These move with the clock alone, so they are no reason to send an agent again.
_AGES = ("age_s", "silent_s")
_MARKER_FIELDS = ("id", "agent", "code", "severity", "opened_at", "resolved_at", "detail")


class Client:
    def __init__(self, cursor: int) -> None:
        # Until its first message, this is the id that it resumes from.
        self.resume_from: int | None = cursor
        # None ends the stream.
        self.messages: asyncio.Queue[bytes | None] = asyncio.Queue(MAX_BEHIND)


class ProjectFeed:
    def __init__(self, store: Store, project: str) -> None:
        self._store, self._project = store, project
        self.clients: set[Client] = set()
        self._cursor = 0
        self._points: deque[Row] = deque(maxlen=MAX_POINTS)
        self._agents: dict[str, Row] = {}
        self._markers: list[Row] = []

    async def poll(self) -> None:
        """Send each client what is new to it. While the store is away nothing is sent, and clients show that."""
        now = time.time()
        try:
            points, agents, markers = await asyncio.to_thread(self._read, now)
        except StoreError as error:
            log.debug("The live feed cannot read the store: %s", error)
            return
        self._points += points
        while self._points and self._points[0]["at"] < now - WINDOW_SECONDS:
            self._points.popleft()
        self._cursor = points[-1]["cursor"] if points else self._cursor
        changed = [row for name, row in agents.items() if row != self._agents.get(name)]
        update = self._message("update", now, points, changed, markers if markers != self._markers else None)
        self._agents, self._markers = agents, markers
        for client in list(self.clients):
            self._deliver(client, update if client.resume_from is None else self._snapshot(now, client.resume_from))
            client.resume_from = None

    def _read(self, now: float) -> tuple[list[Row], dict[str, Row], list[Row]]:
        store, project, start = self._store, self._project, now - WINDOW_SECONDS
        points = rates_since(store, project, self._cursor, start, MAX_POINTS)
        agents = {
            row["agent"]: {name: value for name, value in row.items() if name not in _AGES}
            for row in list_agents(store, project, now, MAX_AGENTS)
        }
        found = list_findings(store, project, state="all", min_severity="warn", since=start, limit=MAX_MARKERS)
        markers = [{name: getattr(each, name) for name in _MARKER_FIELDS} for each in found if not each.historic]
        return points, agents, markers

    def _snapshot(self, now: float, cursor: int) -> bytes:
        missed = [point for point in self._points if point["cursor"] > cursor]
        return self._message("snapshot", now, missed, list(self._agents.values()), self._markers)

    def _message(self, kind: str, now: float, points: list[Row], agents: list[Row], markers: list[Row] | None) -> bytes:
        rates = [(point["agent"], point["at"], point["rate"]) for point in points]
        body = msgspec.json.encode({"now": now, "points": rates, "agents": agents, "findings": markers})
        return b"id: %d\nevent: %s\ndata: %s\n\n" % (self._cursor, kind.encode(), body)

    def _deliver(self, client: Client, message: bytes) -> None:
        if not client.messages.full():
            client.messages.put_nowait(message)
            return
        self.clients.discard(client)
        while not client.messages.empty():
            client.messages.get_nowait()
        client.messages.put_nowait(None)


class Feeds:
    """A project is polled only while somebody watches it."""

    def __init__(self, store: Store, every: float = 1.0) -> None:
        self._store, self._every = store, every
        self._feeds: dict[str, ProjectFeed] = {}
        self._polling: set[asyncio.Task[None]] = set()
        self.watchers = 0

    @contextmanager
    def watch(self, project: str, cursor: int) -> Iterator[Client]:
        if project not in self._feeds:
            self._feeds[project] = ProjectFeed(self._store, project)
            task = asyncio.create_task(self._follow(project))
            self._polling.add(task)
            task.add_done_callback(self._polling.discard)
        feed, client = self._feeds[project], Client(cursor)
        feed.clients.add(client)
        self.watchers += 1
        try:
            yield client
        finally:
            self.watchers -= 1
            feed.clients.discard(client)

    async def _follow(self, project: str) -> None:
        feed = self._feeds[project]
        try:
            while feed.clients:
                await feed.poll()
                await asyncio.sleep(self._every)
        finally:
            del self._feeds[project]
