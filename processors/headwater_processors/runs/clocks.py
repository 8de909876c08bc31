"""Putting the events of an agent with a wrong clock on the clock of its run."""

from msgspec.structs import replace

from headwater_processors.runs.figures import MAX_AGENTS
from headwater_processors.runs.state import Run
from headwater_schemas.event import Event

TOLERANCE_SECONDS = 600.0
# An event that took no longer than this to arrive is live, not backfill.
_LIVE_SECONDS = 60.0


def on_run_clock(run: Run, event: Event) -> Event:
    """For an event whose lag differs from the run's by more than the tolerance.

    That is a wrong clock if the agent is new to the run, either side is live or ahead, and no delay explains it.
    Otherwise it is a real gap in a backfill, or a late event.
    """
    offset = run.offsets.get(event.agent) if run.offsets else None
    if offset is None:
        lag = event.arrived - event.ts
        if run.pending:
            run.lag = run.pending[-1].arrived - run.pending[-1].ts
        offset = lag - run.lag
        # An outage delays events too, but cannot date one before its run began.
        plausible = offset > -TOLERANCE_SECONDS and event.ts > run.summary.started_at - TOLERANCE_SECONDS
        if plausible or min(lag, run.lag) > _LIVE_SECONDS or _is_known(run, event.agent):
            run.lag = lag
            return event
        run.offsets = run.offsets or {}
        if len(run.offsets) < MAX_AGENTS:
            run.offsets[event.agent] = offset
    return replace(event, ts=max(0.0, event.ts + offset))


def _is_known(run: Run, agent: str) -> bool:
    return agent == run.summary.agent or agent in run.summary.agents or any(e.agent == agent for e in run.pending)
