"""All that is known of one environment of one project."""

from msgspec import Struct, field

from headwater_processors.signals.changes import Change, Changes
from headwater_processors.signals.failure_modes import Mode
from headwater_processors.signals.scores import Scores
from headwater_processors.signals.signal import Signal
from headwater_processors.signals.silence import Source
from headwater_processors.signals.spenders import Spenders
from headwater_schemas.activity import Cell

_MAX_NAMES = 500
_KEPT_VALUES = 8
_ESTABLISHED = 20


class Agent(Struct, array_like=True, gc=False):
    service: str = ""
    provider: str = ""
    models: list[str] = field(default_factory=list)
    calls: float = 0.0
    # The runs in which it used a tool, counted for each tool, and those in which that failed.
    tool_runs: float = 0.0
    tool_failures: float = 0.0
    seen_at: float = 0.0


class Scene(Struct, gc=False):
    project: str
    environment: str
    first_at: float
    seen_at: float = 0.0
    # Something that had been learned was dropped for want of room, and the project is yet to be told.
    has_lost: bool = False
    # By the kind of cell and what is measured of it.
    signals: dict[tuple[str, str], Signal] = field(default_factory=dict)
    # By service and agent, of which one is empty.
    sources: dict[tuple[str, str], Source] = field(default_factory=dict)
    # By service, or first agent, and name.
    scores: dict[tuple[str, str, str], Scores] = field(default_factory=dict)
    spenders: Spenders = field(default_factory=Spenders)
    # By code, agent and tool.
    modes: dict[tuple[str, str, str], Mode] = field(default_factory=dict)
    changes: Changes = field(default_factory=Changes)
    agents: dict[str, Agent] = field(default_factory=dict)
    versions: dict[str, list[str]] = field(default_factory=dict)
    # Two users at most: one can be at fault only where there is another.
    users: list[str] = field(default_factory=list)
    # Ended runs by service. The empty name has them all.
    runs: dict[str, float] = field(default_factory=dict)

    def run_gap(self) -> float:
        return (self.seen_at - self.first_at) / max(1.0, self.runs.get("", 0.0))

    def note(self, cell: Cell, runs: int, at: float) -> None:
        """Learn who is where, and notice a new version or model."""
        if cell.version and (cell.service in self.versions or len(self.versions) < _MAX_NAMES):
            versions = self.versions.setdefault(cell.service, [])
            if cell.version not in versions:
                scope = [f"service:{cell.service}"] if cell.service else []
                self._note_new(versions, cell.version, "version", scope, at, bool(versions))
        if cell.kind == "run" and not cell.agent:
            for service in dict.fromkeys(("", cell.service)):
                if service in self.runs or len(self.runs) < _MAX_NAMES:
                    self.runs[service] = self.runs.get(service, 0.0) + runs
        elif cell.kind != "run":
            agent = self.agent(cell.agent)
            agent.service = cell.service
            if cell.kind == "model":
                if cell.name and cell.name not in agent.models:
                    self._note_new(
                        agent.models, cell.name, "model", [f"agent:{cell.agent}"], at, agent.calls >= _ESTABLISHED
                    )
                agent.provider, agent.calls = cell.provider, agent.calls + runs

    def change_before(self, onset: float, scope: list[str]) -> Change | None:
        """Of what is hurt, else of another agent in its services, which may be upstream."""
        services = [label.removeprefix("service:") for label in scope if label.startswith("service:")] or [""]
        beside = [f"agent:{name}" for service in services for name in self.agents_of(service)]
        own, other = (self.changes.before(onset, each, self.run_gap()) for each in (scope, beside))
        return other if own is None or (own.what == "version" and other and other.what != "version") else own

    def agent(self, name: str) -> Agent:
        agent = self.agents.get(name)
        if agent is None:
            if len(self.agents) >= _MAX_NAMES:
                for idle in sorted(self.agents, key=lambda each: self.agents[each].seen_at)[: _MAX_NAMES // 10]:
                    self.has_lost |= self.agents.pop(idle).calls >= _ESTABLISHED
            agent = self.agents[name] = Agent()
        agent.seen_at = self.seen_at
        return agent

    def agents_of(self, service: str) -> list[str]:
        return [name for name, agent in self.agents.items() if agent.service == service]

    def _note_new(self, known: list[str], value: str, what: str, scope: list[str], at: float, is_change: bool) -> None:
        # A failed call names the model that was asked for, and an answer may add a date to it.
        is_alias = what == "model" and any(
            each.startswith(f"{value}-20") or value.startswith(f"{each}-20") for each in known
        )
        if is_change and known and not is_alias:
            self.changes.add(Change(at, what, scope, known[-1], value))
        known[:] = [*known[1 - _KEPT_VALUES :], value]
