"""Adding runs up by the hour."""

import math

import msgspec
from msgspec import Struct, field

from headwater_processors.runs.adding import add_agents, add_handoffs, add_run
from headwater_processors.runs.state import digest
from headwater_schemas.run import RunSummary
from headwater_schemas.run_totals import RunTotals

FLUSH_SECONDS = 2.0
# A part that is closed for any of these reasons is simply followed by another.
MAX_PARTS = 500
MAX_NAMES = 500
IDLE_SECONDS = 7200.0

_decode = msgspec.msgpack.Decoder(RunTotals).decode


class HourlyTotals(Struct):
    """Which part a run goes to depends only on the runs before it, so a replay writes the same rows."""

    # The part that was used longest ago comes first.
    parts: dict[str, RunTotals] = field(default_factory=dict)
    changed: dict[str, RunTotals] = field(default_factory=dict)
    flush_at: float = math.inf

    def add(self, run: RunSummary, arrived: float, sign: int) -> None:
        """A `sign` of -1 takes the run out again."""
        hour = run.filed_at // 3600 * 3600
        key = f"{run.project}\0{hour}\0{run.task_type}\0{run.version}"
        totals = self.parts.pop(key, None)
        if totals is None or len(totals.agents) + len(totals.handoffs) > MAX_NAMES:
            self._retire(arrived)
            name = f"{digest(f'{key}{run.run_id}/{run.revision}/{run.ended_at}/{sign}'):016x}"
            totals = RunTotals(
                project=run.project, hour=hour, task_type=run.task_type or "", version=run.version or "", part=name
            )
        self.parts[key] = self.changed[totals.part] = totals
        totals.revision += 1
        totals.arrived = arrived
        add_run(totals, run, sign)
        add_agents(totals.agents, run, sign)
        add_handoffs(totals.handoffs, run, sign)
        if self.flush_at == math.inf:
            self.flush_at = arrived + FLUSH_SECONDS

    def relink(self) -> None:
        """A snapshot holds two copies of a part that has changed. Call this after reading one."""
        self.changed |= {totals.part: totals for totals in self.parts.values() if totals.part in self.changed}

    def flush(self) -> list[RunTotals]:
        """Copies of the parts that changed."""
        copies = [_decode(msgspec.msgpack.encode(totals)) for totals in self.changed.values()]
        self.changed, self.flush_at = {}, math.inf
        return copies

    def _retire(self, now: float) -> None:
        while self.parts:
            key, oldest = next(iter(self.parts.items()))
            if len(self.parts) < MAX_PARTS and now - oldest.arrived < IDLE_SECONDS:
                return
            del self.parts[key]
