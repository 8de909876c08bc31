"""Send each event to the partition that owns its agent, and to the one that owns its run."""

from collections.abc import Sequence
from functools import cache
from typing import Final

import msgspec
from msgspec.structs import astuple

from headwater_pipeline.columns.events import Plan, plan_for
from headwater_pipeline.kafka.batches import Batch, ColumnBatch
from headwater_pipeline.kafka.envelope import partition_of
from headwater_pipeline.kafka.outbox import Outbox
from headwater_pipeline.kafka.topics import Topic
from headwater_pipeline.repeats import digest_of
from headwater_pipeline.stage import CONTROL_TYPES
from headwater_schemas.event import Event

_REMEMBERED_OWNERS: Final = 16_384
# All that the agents stage's detectors read: of the steps and calls of a run, and of any other event.
_WORK: Final = frozenset({"llm_call", "tool_call", "step", "handoff", "run_start"})
_FOR_AGENTS_OF_WORK: Final = {"ts", "arrived", "project", "agent", "capability", "type", "status", "ttft_ms"}
_FOR_AGENTS: Final = _FOR_AGENTS_OF_WORK | {
    "run_id", "error_class", "detail", "target", "action", "id", "tool", "count", "total", "tokens_rate", "progress",
    "state", "latency_ms", "confidence",
}  # fmt: skip
_encode: Final = msgspec.json.Encoder().encode


def fields_for_agents(kind: str) -> set[str]:
    """What the agents stage is sent of that type of event, which may be nothing."""
    return _FOR_AGENTS_OF_WORK if kind in _WORK else set() if kind in CONTROL_TYPES else _FOR_AGENTS


class Router:
    def __init__(self, partitions: int, batches: Sequence[Batch | ColumnBatch]) -> None:
        self._partitions, self._batches = partitions, batches
        self._owners: dict[str, dict[str, int]] = {}
        self._remembered = 0

    def add(self, source: str, stamp: int, event: Event) -> None:
        raise NotImplementedError

    def send(self, clocks: dict[int, float], sources: int) -> None:
        for batch in self._batches:
            batch.send(clocks, sources)

    def owners(self, event: Event) -> tuple[int, int]:
        """The partitions of its agent and of its run."""
        if self._remembered >= _REMEMBERED_OWNERS:
            self._owners, self._remembered = {}, 0
        project = event.project
        known = self._owners.get(project)
        if known is None:
            known = self._owners[project] = {}
        return self._owner(project, event.agent, known), self._owner(project, event.run_id or event.agent, known)

    def _owner(self, project: str, name: str, known: dict[str, int]) -> int:
        owner = known.get(name)
        if owner is None:
            owner = known[name] = partition_of(project, name, self._partitions)
            self._remembered += 1
        return owner


class LineRouter(Router):
    """The cheaper one in plain Python, where msgspec does all the work."""

    def __init__(self, outbox: Outbox, by_agent: Topic, by_run: Topic) -> None:
        self._by_agent = [Batch(outbox, by_agent.name, each) for each in range(by_agent.partitions)]
        self._by_run = [Batch(outbox, by_run.name, each) for each in range(by_run.partitions)]
        super().__init__(by_run.partitions, self._by_agent + self._by_run)

    def add(self, source: str, stamp: int, event: Event) -> None:
        of_agent, of_run = self.owners(event)
        line = _encode(event)
        if event.type not in CONTROL_TYPES:
            self._by_agent[of_agent].add(source, stamp, line)
        self._by_run[of_run].add(source, stamp, line)


@cache
def _plans_for(struct: type[Event], kind: str) -> tuple[Plan, Plan]:
    return plan_for(struct), plan_for(struct, fields_for_agents(kind))


class ColumnRouter(Router):
    """Blocks from plain Python. A compiled worker uses `ScanningRouter`, which the tests hold to the same bytes."""

    def __init__(self, outbox: Outbox, by_agent: Topic, by_run: Topic) -> None:
        self._by_agent = [ColumnBatch(outbox, by_agent.name, each) for each in range(by_agent.partitions)]
        self._by_run = [ColumnBatch(outbox, by_run.name, each) for each in range(by_run.partitions)]
        super().__init__(by_run.partitions, self._by_agent + self._by_run)

    def add(self, source: str, stamp: int, event: Event) -> None:
        values, digest = astuple(event), digest_of(event)
        whole, for_agents = _plans_for(type(event), event.type)
        of_agent, of_run = self.owners(event)
        if for_agents:
            self._by_agent[of_agent].add(source, stamp, digest, values, for_agents)
        self._by_run[of_run].add(source, stamp, digest, values, whole)
