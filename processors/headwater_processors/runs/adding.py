"""Adding one run to an hour's totals. A `sign` of -1 takes it out again."""

import math

from headwater_schemas.run import RunSummary
from headwater_schemas.run_totals import BUCKETS_PER_DOUBLING, AgentTotals, HandoffTotals, RunTotals


def add_run(totals: RunTotals, run: RunSummary, sign: int) -> None:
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


def add_agents(agents: dict[str, AgentTotals], run: RunSummary, sign: int) -> None:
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
        if (cost_usd := figures.cost_usd) is not None:
            totals.cost_usd += sign * cost_usd
            totals.priced_runs += sign
        if (latency_ms := figures.latency_ms) is not None:
            totals.latency_ms += sign * latency_ms
            totals.timed_runs += sign


def add_handoffs(handoffs: dict[str, HandoffTotals], run: RunSummary, sign: int) -> None:
    for figures in run.handoffs:
        pair, count = f"{figures.sender}\0{figures.receiver}", sign * figures.count
        totals = handoffs.get(pair) or handoffs.setdefault(pair, HandoffTotals(figures.sender, figures.receiver))
        totals.runs += sign
        totals.count += count
        if figures.unanswered:
            totals.unanswered += sign * figures.unanswered
        if figures.inferred:
            totals.inferred += count
        if (payload_tokens := figures.payload_tokens) is not None:
            totals.payload_tokens += sign * payload_tokens
            totals.sized += count
        if (wait_ms := figures.wait_ms) is not None:
            totals.wait_ms += sign * wait_ms
            totals.timed += count - sign * figures.unanswered
