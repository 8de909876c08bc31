"""Spikes, thrash and each agent's status."""

from collections.abc import Sequence
from operator import attrgetter
from typing import ClassVar, Final

from msgspec.structs import replace

from headwater_processors.live.agent import Agent, LiveStream
from headwater_processors.live.checkpointed import LiveState
from headwater_processors.live.following import follow
from headwater_processors.live.keys import join_key, split_key
from headwater_processors.live.status import status_of
from headwater_processors.live.stream import LINGER, MAX_STREAMS, STREAM_FIELDS, STREAM_TYPES
from headwater_processors.live.transitions import is_open
from headwater_processors.processor import Output, Placement, Reads
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.event import Event
from headwater_schemas.rules import Rules, parse_rules

FORMAT: Final = 1
MAX_AGENTS: Final = 50_000
AGENT_EXPIRY: Final = 86_400.0
# Stream events wait this long to be put in order, or the allowed lateness for a while after an agent needed more.
HOLD_SECONDS: Final = 1.0
DISORDER_MEMORY: Final = 900.0
MAX_HELD: Final = 100_000
# An agent with more streams than this keeps a finished one only briefly, and then just the time of its end.
CROWDED: Final = 64
BRIEF_LINGER: Final = 3.0
# Seconds between statuses, and the most statuses a second, past which that time grows with the number of agents.
STREAMING_PACE, STREAMING_BUDGET = 1.0, 2000
PLAIN_PACE, PLAIN_BUDGET = 5.0, 200
SILENT_PACE: Final = 10.0

_OPERATIONS: Final = frozenset(
    {"llm_call", "tool_call", "step", "action", "failed", "run_end", "finish", "tool_end", "error"}
)
_FAILURES: Final = frozenset({"failed", "error"})
_FOLLOWED: Final = STREAM_TYPES | {"run_end"}


def _leaves_only_its_end(stream: LiveStream) -> bool:
    """A running total or a history of trouble would still bear on its next request."""
    return stream.state == "complete" and stream.total is None and not stream.changes


class LiveProcessor:
    """Opens `spike` and `thrash`, and puts out `AgentStatus`. For a file, the only statuses are those at its end."""

    READS: ClassVar[Reads] = Reads("status", "ttft_ms", by_type=dict.fromkeys(_FOLLOWED, (*STREAM_FIELDS, "extra")))

    def __init__(self, placement: Placement) -> None:
        self._state = LiveState()
        self._statuses: list[Output] = []
        self.configure(parse_rules({}), None)

    def configure(self, rules: Rules, since: float | None) -> None:
        self._rules_for = rules.live.resolve
        self._lateness = rules.lateness
        self._is_live = since is not None

    def process(self, items: Sequence[Event]) -> None:
        projects = self._state.agents
        for event in items:
            try:
                agent = projects[event.project][event.agent]
            except KeyError:
                if (added := self._add_agent(event)) is None:
                    continue
                agent = added
            agent.seen_at = event.arrived
            kind = event.type
            if kind in _OPERATIONS:
                agent.recent_operations += 1
                if event.status == "error" or kind in _FAILURES:
                    agent.recent_errors += 1
                    agent.errors += 1
                elif event.ttft_ms is not None:
                    agent.ttft_ms = event.ttft_ms
            if kind in _FOLLOWED:
                self._follow(agent, event)
            if not agent.status_due:
                self._plan_status(event.project, event.agent, agent, event.arrived)

    def tick(self, now: float) -> None:
        state = self._state
        if state.agent_timers.any_due(now):
            for at, key in state.agent_timers.pop_due(now):
                self._do_job(at, now, *split_key(key))
        if state.alarms.timers.any_due(now):
            for at, key in state.alarms.timers.pop_due(now):
                project, name, run_id, code = split_key(key)
                state.alarms.resolve(state.agents[project][name].streams[run_id], code, at)
        if state.stream_timers.any_due(now):
            for at, key in state.stream_timers.pop_due(now):
                self._expire_stream(at, *split_key(key))

    def finish(self, now: float) -> None:
        for project, agents in self._state.agents.items():
            for name, agent in agents.items():
                self._release(project, name, agent, now, float("inf"))
                self._statuses.append(status_of(agent, project, name, now, self._rules_for(project, name)))

    def drain(self) -> list[Output]:
        book = self._state.alarms.book
        if not (book.outbox or self._statuses):
            return []
        statuses, self._statuses = self._statuses, []
        return [*book.drain(), *statuses]

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, LiveState)

    def _add_agent(self, event: Event) -> Agent | None:
        state = self._state
        if state.agent_count >= MAX_AGENTS and event.arrived >= state.evict_at:
            self._evict_idle(event.arrived)
        if not self._has_room("live_agents", state.agent_count, MAX_AGENTS, event):
            return None
        state.agent_count += 1
        state.agent_timers.set(join_key(event.project, event.agent, "expire"), event.arrived + AGENT_EXPIRY)
        return state.agents.setdefault(event.project, {}).setdefault(event.agent, Agent())

    def _evict_idle(self, at: float) -> None:
        """From a project with over a quarter of the room, so that its flood of names takes none from another."""
        state = self._state
        state.evict_at = at + 1.0
        project = max(state.agents, key=lambda name: len(state.agents[name]))
        agents = state.agents[project]
        if 4 * len(agents) > MAX_AGENTS:
            idle = sorted([(agent.seen_at, name) for name, agent in agents.items() if not agent.streams])
            for _, name in idle[: MAX_AGENTS // 20]:
                state.agent_timers.cancel(join_key(project, name, "expire"))
                self._forget_agent(at, project, name)
            state.evict_at = at if idle and state.agent_count < MAX_AGENTS else state.evict_at
            if (project, "live_agents") not in state.capped:
                state.capped.append((project, "live_agents"))
                state.alarms.book.report_cap(project, "live_agents", MAX_AGENTS, at)

    def _has_room(self, what: str, count: int, limit: int, event: Event) -> bool:
        capped = self._state.capped
        if count >= limit and (event.project, what) not in capped and len(capped) < 100:
            capped.append((event.project, what))
            self._state.alarms.book.report_cap(event.project, what, limit, event.arrived)
        return count < limit

    def _note_room(self, what: str, count: int, limit: int, at: float) -> None:
        state = self._state
        if state.capped and count < 0.9 * limit:
            for project in [project for project, capped in state.capped if capped == what]:
                state.capped.remove((project, what))
                state.alarms.book.resolve_cap(project, what, at)

    def _follow(self, agent: Agent, event: Event) -> None:
        state, run_id = self._state, event.run_id or ""
        if event.type == "run_end" and run_id:
            state.ended.add(event.project, run_id, event.ts, event.arrived)
            for name in state.members.get(join_key(event.project, run_id), ()) if state.members else ():
                self._admit(state.agents[event.project][name], replace(event, agent=name))
        elif run_id in agent.streams:
            self._admit(agent, event)
        elif event.type not in ("error", "run_end") and self._has_room(
            "live_streams", state.stream_count, MAX_STREAMS, event
        ):
            key = join_key(event.project, event.agent, run_id)
            agent.streams[run_id] = LiveStream(key=key, first_ts=event.ts, first_at=event.arrived)
            state.stream_count += 1
            state.stream_timers.set(key, event.arrived + LINGER)
            if run_id:
                state.members.setdefault(join_key(event.project, run_id), []).append(event.agent)
                ended = state.ended.get(event.project, run_id)
                if ended := ended or state.ended_streams.get(event.project, f"{run_id}\0{event.agent}"):
                    self._admit(agent, replace(event, type="run_end", ts=ended, total=None))
            self._admit(agent, event)

    def _admit(self, agent: Agent, event: Event) -> None:
        if not self._is_live:
            self._apply(agent, event, event.arrived)
            return
        state = self._state
        if not agent.held:
            state.agent_timers.set(join_key(event.project, event.agent, "release"), event.arrived + self._hold(agent))
        agent.held.append(replace(event, detail=None, extra=None) if event.detail or event.extra else event)
        agent.streams[event.run_id or ""].held_at = event.arrived
        state.held_count += 1
        if state.held_count > MAX_HELD:
            self._release(event.project, event.agent, agent, event.arrived, float("inf"))

    def _hold(self, agent: Agent) -> float:
        return self._lateness if agent.seen_at < agent.disorderly_until else min(HOLD_SECONDS, self._lateness)

    def _release(self, project: str, name: str, agent: Agent, at: float, arrived_by: float) -> None:
        """Apply, in order, the events that have waited long enough and any that happened before them."""
        ripe = max((event.ts for event in agent.held if event.arrived <= arrived_by), default=None)
        if ripe is not None:
            ready = sorted((event for event in agent.held if event.ts <= ripe), key=attrgetter("ts"))
            agent.held = [event for event in agent.held if event.ts > ripe]
            self._state.held_count -= len(ready)
            for event in ready:
                self._apply(agent, event, at)
            self._plan_status(project, name, agent, at, streaming=True)
        if agent.held:
            due = max(agent.held[0].arrived + self._hold(agent), at + HOLD_SECONDS / 4)
            self._state.agent_timers.set(join_key(project, name, "release"), due)

    def _apply(self, agent: Agent, event: Event, at: float) -> None:
        state, rules = self._state, self._rules_for(event.project, event.agent)
        stream = agent.streams[event.run_id or ""]
        if event.ts < stream.seen_ts:
            agent.disorderly_until = at + DISORDER_MEMORY
        if stream.alarms:
            for code in [code for code, alarm in stream.alarms.items() if event.ts >= alarm.quiet_ts]:
                state.alarms.resolve(stream, code, at)
        spike, changes = follow(agent, stream, event, rules)
        if spike:
            state.alarms.spike(stream, spike, rules, at)
        if changes >= rules.thrash_changes:
            state.alarms.thrash(stream, changes, rules, at)
        if event.type == "run_end" and event.run_id and stream.state == "complete" and stream.ended_ts <= event.ts:
            # The run's end is remembered, and is all that a late event needs.
            state.stream_timers.set(stream.key, at + HOLD_SECONDS)
        elif event.run_id and len(agent.streams) > CROWDED and _leaves_only_its_end(stream):
            state.stream_timers.set(stream.key, at + BRIEF_LINGER)
        else:
            state.stream_timers.set(stream.key, at + (rules.expire_after if is_open(stream) else LINGER))

    def _plan_status(self, project: str, name: str, agent: Agent, at: float, streaming: bool = False) -> None:
        agent.status_due = True
        if self._is_live:
            pace, budget = (STREAMING_PACE, STREAMING_BUDGET) if streaming else (PLAIN_PACE, PLAIN_BUDGET)
            due = max(at, agent.status_at + max(pace, self._state.agent_count / budget))
            timers, key = self._state.agent_timers, join_key(project, name, "status")
            timers.set(key, min(due, timers.due_at.get(key, due)))

    def _do_job(self, at: float, now: float, project: str, name: str, job: str) -> None:
        state = self._state
        agent = state.agents[project][name]
        if job == "release":
            self._release(project, name, agent, now, now - self._hold(agent))
        elif job == "status":
            status = status_of(agent, project, name, now, self._rules_for(project, name))
            self._statuses.append(status)
            agent.status_due, agent.status_at = False, now
            if status.token_rate:
                self._plan_status(project, name, agent, now, streaming=True)
            elif status.open_streams:
                state.agent_timers.set(join_key(project, name, job), now + SILENT_PACE)
        elif agent.streams or agent.seen_at + AGENT_EXPIRY > at:
            again = now + LINGER if agent.streams else at
            state.agent_timers.set(join_key(project, name, job), max(again, agent.seen_at + AGENT_EXPIRY))
        else:
            self._forget_agent(at, project, name)

    def _forget_agent(self, at: float, project: str, name: str) -> None:
        state = self._state
        for job in ("status", "release"):
            state.agent_timers.cancel(join_key(project, name, job))
        del state.agents[project][name]
        if not state.agents[project]:
            del state.agents[project]
        state.agent_count -= 1
        self._note_room("live_agents", state.agent_count, MAX_AGENTS, at)

    def _expire_stream(self, at: float, project: str, name: str, run_id: str) -> None:
        state = self._state
        agent = state.agents[project][name]
        stream = agent.streams[run_id]
        may_be_held = bool(agent.held) and (stream.held_at is None or stream.held_at >= agent.held[0].arrived)
        if stream.alarms or (may_be_held and any((event.run_id or "") == run_id for event in agent.held)):
            state.stream_timers.set(stream.key, at + LINGER)
            return
        del agent.streams[run_id]
        state.stream_count -= 1
        self._note_room("live_streams", state.stream_count, MAX_STREAMS, at)
        if run_id and _leaves_only_its_end(stream):
            state.ended_streams.add(project, f"{run_id}\0{name}", stream.ended_ts, at)
        if run_id:
            run = join_key(project, run_id)
            state.members[run].remove(name)
            if not state.members[run]:
                del state.members[run]
        if is_open(stream):
            agent.state, agent.state_at, agent.progress = "idle", at, None
            self._plan_status(project, name, agent, at)
