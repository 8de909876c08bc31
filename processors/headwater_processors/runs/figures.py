"""Adding a step or a call to its agent's figures. This runs for most events, so it is written out flat."""

from typing import Final

from headwater_processors.runs.bounds import bounded_params, bounded_tools
from headwater_processors.runs.graph import as_ms
from headwater_processors.texts import shortened
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.run import AgentFigures, RunSummary

MAX_AGENTS: Final = 200
MAX_TOOLS: Final = 100
# Agents and tools past those caps are added up under this name.
OTHERS: Final = "(others)"


def new_figures(agents: dict[str, AgentFigures], agent: str, began: float, ended: float) -> AgentFigures:
    figures = AgentFigures(started_at=began, ended_at=ended)
    return agents.setdefault(agent if len(agents) < MAX_AGENTS else OTHERS, figures)


def add_step(figures: AgentFigures, event: Event) -> None:
    if not figures.turns:
        figures.model = event.model or figures.model
        figures.prompt_version = event.prompt_version and shortened(event.prompt_version)
        figures.tools = event.tools and bounded_tools(event.tools)
        figures.params = event.params and bounded_params(event.params)
    figures.turns += 1
    if event.status == "error":
        figures.failed_turns += 1
    if (duration_ms := event.duration_ms) is not None:
        figures.latency_ms = (figures.latency_ms or 0.0) + duration_ms


def add_llm_call(figures: AgentFigures, event: Event) -> None:
    figures.llm_calls += 1
    if figures.model is None:
        figures.model = event.model
    if event.status == "error":
        figures.llm_errors += 1
    if (duration_ms := event.duration_ms) is not None:
        figures.llm_ms = (figures.llm_ms or 0.0) + duration_ms
    if (input_tokens := event.input_tokens) is not None:
        figures.input_tokens = (figures.input_tokens or 0) + input_tokens
    if (output_tokens := event.output_tokens) is not None:
        figures.output_tokens = (figures.output_tokens or 0) + output_tokens
    if event.cached_tokens is not None:
        figures.cached_tokens = (figures.cached_tokens or 0) + event.cached_tokens
    if (cost_usd := event.cost_usd) is not None:
        figures.cost_usd = (figures.cost_usd or 0.0) + cost_usd
    if event.attempt and event.attempt > 1:
        figures.retries += 1
    if event.ttft_ms is not None:
        figures.ttft_calls += 1
        mean = figures.ttft_ms or 0.0
        figures.ttft_ms = mean + (event.ttft_ms - mean) / figures.ttft_calls


def add_tool_call(figures: AgentFigures, event: Event) -> None:
    failed = 1 if event.status == "error" else 0
    figures.tool_calls += 1
    figures.tool_errors += failed
    if (duration_ms := event.duration_ms) is not None:
        figures.tool_ms = (figures.tool_ms or 0.0) + duration_ms
    if (cost_usd := event.cost_usd) is not None:
        figures.cost_usd = (figures.cost_usd or 0.0) + cost_usd
    if event.attempt and event.attempt > 1:
        figures.retries += 1
    if tool := event.tool:
        by_tool = figures.by_tool
        if len(by_tool) >= MAX_TOOLS and tool not in by_tool:
            tool = OTHERS
        calls, errors = by_tool.get(tool, (0, 0))
        by_tool[tool] = (calls + 1, errors + failed)


def limit_sums(figures: AgentFigures) -> None:
    """Absurd token counts, added up for long enough, would pass the 64 bits that a checkpoint holds."""
    figures.input_tokens = figures.input_tokens and min(figures.input_tokens, MAX_NUMBER)
    figures.output_tokens = figures.output_tokens and min(figures.output_tokens, MAX_NUMBER)
    figures.cached_tokens = figures.cached_tokens and min(figures.cached_tokens, MAX_NUMBER)


def add_up(summary: RunSummary) -> None:
    """Complete each agent's figures, and total them for the run."""
    troubled = summary.recoveries or summary.verifications > summary.verifications_passed
    for figures in summary.agents.values():
        if not figures.turns and (figures.llm_ms is not None or figures.tool_ms is not None):
            figures.latency_ms = (figures.llm_ms or 0.0) + (figures.tool_ms or 0.0)
        summary.llm_calls += figures.llm_calls
        summary.tool_calls += figures.tool_calls
        if figures.tool_errors or figures.retries:
            summary.tool_errors += figures.tool_errors
            summary.retries += figures.retries
        if (input_tokens := figures.input_tokens) is not None:
            summary.input_tokens = (summary.input_tokens or 0) + input_tokens
        if (output_tokens := figures.output_tokens) is not None:
            summary.output_tokens = (summary.output_tokens or 0) + output_tokens
        if (cost_usd := figures.cost_usd) is not None:
            summary.cost_usd = (summary.cost_usd or 0.0) + cost_usd
        troubled = troubled or figures.tool_errors or figures.llm_errors or figures.failed_turns
    summary.troubled = bool(troubled)
    summary.wall_ms = as_ms(summary.ended_at - summary.started_at)
