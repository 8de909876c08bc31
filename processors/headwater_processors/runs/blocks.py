"""Blocks of calls, which stand in for runs so that drift can watch an agent that sends no run id."""

from msgspec import Struct, field

from headwater_processors.evictions import Entry, Evictions
from headwater_processors.findings import FindingBook
from headwater_processors.runs.figures import add_llm_call, add_step, add_tool_call, add_up
from headwater_schemas.event import Event
from headwater_schemas.run import AgentFigures, RunSummary

MAX_BLOCKS = 50_000
ADDERS = {"llm_call": add_llm_call, "tool_call": add_tool_call, "step": add_step}


class Blocks(Struct):
    """One block for each project, environment, agent and task type."""

    filling: dict[str, RunSummary] = field(default_factory=dict)
    made: int = 0

    def add(self, event: Event, size: int) -> RunSummary | None:
        """Returns the block once it has `size` model calls, tool calls or steps."""
        key = f"{event.project}\0{event.agent}\0{event.task_type or ''}"
        if event.environment:
            key += f"\0{event.environment}"
        began = max(0.0, event.ts - (event.duration_ms or 0.0) / 1000)
        block = self.filling.get(key) or self._begin(key, event, began)
        figures = block.agents[event.agent]
        ADDERS[event.type](figures, event)
        block.events += 1
        block.arrived = event.arrived
        block.version, block.service = block.version or event.version, block.service or event.service
        block.started_at = figures.started_at = min(figures.started_at, began)
        block.ended_at = figures.ended_at = max(figures.ended_at, event.ts)
        if max(figures.llm_calls, figures.tool_calls, figures.turns) < size:
            return None
        del self.filling[key]
        block.turns = figures.turns
        block.listed_at = block.filed_at = block.ended_at
        add_up(block)
        return block

    def make_room(self, lost: Evictions, book: FindingBook, what: str, now: float) -> None:
        if len(self.filling) >= MAX_BLOCKS:
            entries = (Entry(key, block.project, block.arrived, 1) for key, block in self.filling.items())
            for key in lost.choose(entries, book, what, MAX_BLOCKS, now):
                del self.filling[key]

    def _begin(self, key: str, event: Event, began: float) -> RunSummary:
        self.made += 1
        block = self.filling[key] = RunSummary(
            project=event.project,
            run_id=f"block/{event.agent}/{self.made}",
            block=True,
            agent=event.agent,
            task_type=event.task_type,
            environment=event.environment,
            arrived=event.arrived,
            started_at=began,
            ended_at=event.ts,
            outcome="ok",
            wall_ms=0.0,
            route=[event.agent],
            agents={event.agent: AgentFigures(started_at=began, ended_at=event.ts)},
        )
        return block
