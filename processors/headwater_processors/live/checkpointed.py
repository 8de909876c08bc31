"""All that the live and stall processors keep in their checkpoints."""

from msgspec import Struct, field

from headwater_processors.deadlines import Deadlines
from headwater_processors.findings import FindingBook
from headwater_processors.live.agent import Agent
from headwater_processors.live.alarms import Alarms
from headwater_processors.live.keys import EndedRuns
from headwater_processors.live.silence import Run


class LiveState(Struct):
    # By project, then by name.
    agents: dict[str, dict[str, Agent]] = field(default_factory=dict)
    agent_count: int = 0
    stream_count: int = 0
    held_count: int = 0
    # The agents that have a stream in each run, since any agent may end it.
    members: dict[str, list[str]] = field(default_factory=dict)
    ended: EndedRuns = field(default_factory=EndedRuns)
    # The key of an agent's timer is its project, its name and the job. A stream's has its run id in place of the job.
    agent_timers: Deadlines = field(default_factory=Deadlines)
    stream_timers: Deadlines = field(default_factory=Deadlines)
    alarms: Alarms = field(default_factory=Alarms)
    capped: list[tuple[str, str]] = field(default_factory=list)
    # A search for idle agents that freed none is not made again before this.
    evict_at: float = 0.0
    # The same as `ended`, for finished streams that have been forgotten. Their names follow their run ids.
    ended_streams: EndedRuns = field(default_factory=EndedRuns)


class StallState(Struct):
    # By project, then by run id, or else agent.
    runs: dict[str, dict[str, Run]] = field(default_factory=dict)
    ended: EndedRuns = field(default_factory=EndedRuns)
    # The rates of each agent's last finished streams, the least recently used agent first.
    rates: dict[str, list[float]] = field(default_factory=dict)
    # One for each stream, and one for each run that has seen an approval. So their number is what the cap counts.
    timers: Deadlines = field(default_factory=Deadlines)
    capped: list[str] = field(default_factory=list)
    book: FindingBook = field(default_factory=FindingBook)
