"""Adding runs up by the hour."""

import math

import msgspec
from msgspec import Struct, field

from headwater_processors.runs.state import digest
from headwater_schemas.run import RunSummary
from headwater_schemas.run_totals import BUCKETS_PER_DOUBLING, AgentTotals, HandoffTotals, RunTotals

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
        _add_run(totals, run, sign)
        _add_agents(totals.agents, run, sign)
        _add_handoffs(totals.handoffs, run, sign)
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


def _add_run(totals: RunTotals, run: RunSummary, sign: int) -> None:
    totals.runs += sign
    totals.succeeded += sign * (run.outcome == "ok")
    totals.abandoned += sign * (run.outcome == "abandoned")
    totals.turns += sign * run.turns
    totals.llm_calls += sign * run.llm_calls
    totals.tool_calls += sign * run.tool_calls
    totals.tool_errors += sign * run.tool_errors
    totals.retries += sign * run.retries
    totals.repeated_calls += sign * run.repeated_calls
    totals.troubled += sign * run.troubled
    totals.recovered += sign * run.recovered
    if run.plans:
        totals.planned += sign
        totals.replanned += sign * (run.plans > 1)
    if run.verifications:
        totals.verifications += sign * run.verifications
        totals.verifications_passed += sign * run.verifications_passed
    if run.interventions:
        totals.intervened += sign
    if run.memory_reads_rated:
        totals.memory_reads_rated += sign * run.memory_reads_rated
        totals.memory_reads_relevant += sign * run.memory_reads_relevant
    totals.input_tokens += sign * (run.input_tokens or 0)
    totals.output_tokens += sign * (run.output_tokens or 0)
    if run.cost_usd is not None:
        totals.cost_usd += sign * run.cost_usd
        totals.priced_runs += sign
    if run.score is not None:
        totals.score += sign * run.score
        totals.scored_runs += sign
    totals.wall_ms += sign * run.wall_ms
    bucket = int(math.log2(run.wall_ms + 1) * BUCKETS_PER_DOUBLING)
    totals.wall_buckets[bucket] = totals.wall_buckets.get(bucket, 0) + sign


def _add_agents(agents: dict[str, AgentTotals], run: RunSummary, sign: int) -> None:
    for name, figures in run.agents.items():
        totals = agents.get(name) or agents.setdefault(name, AgentTotals())
        totals.runs += sign
        totals.turns += sign * figures.turns
        totals.llm_calls += sign * figures.llm_calls
        totals.tool_calls += sign * figures.tool_calls
        if figures.failed_turns or figures.llm_errors or figures.tool_errors or figures.retries:
            totals.failed_turns += sign * figures.failed_turns
            totals.llm_errors += sign * figures.llm_errors
            totals.tool_errors += sign * figures.tool_errors
            totals.retries += sign * figures.retries
        totals.input_tokens += sign * (figures.input_tokens or 0)
        totals.output_tokens += sign * (figures.output_tokens or 0)
        if figures.cost_usd is not None:
            totals.cost_usd += sign * figures.cost_usd
            totals.priced_runs += sign
        if figures.latency_ms is not None:
            totals.latency_ms += sign * figures.latency_ms
            totals.timed_runs += sign


def _add_handoffs(handoffs: dict[str, HandoffTotals], run: RunSummary, sign: int) -> None:
    for figures in run.handoffs:
        pair, count = f"{figures.sender}\0{figures.receiver}", sign * figures.count
        totals = handoffs.get(pair) or handoffs.setdefault(pair, HandoffTotals(figures.sender, figures.receiver))
        totals.runs += sign
        totals.count += count
        if figures.unanswered:
            totals.unanswered += sign * figures.unanswered
        if figures.inferred:
            totals.inferred += count
        if figures.payload_tokens is not None:
            totals.payload_tokens += sign * figures.payload_tokens
            totals.sized += count
        if figures.wait_ms is not None:
            totals.wait_ms += sign * figures.wait_ms
            totals.timed += count - sign * figures.unanswered
