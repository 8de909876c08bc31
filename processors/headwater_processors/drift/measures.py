"""Every drift metric, computed from a run's summary. Rows follow the order of `METRICS`; None is unknown."""

from functools import lru_cache
from typing import Final

from headwater_schemas.drift import POSITION
from headwater_schemas.finding import finding_key
from headwater_schemas.run import AgentFigures, HandoffFigures, RunSummary

Row = list[float | None]
ROUTE: Final = "route"
_WRITTEN: Final = POSITION["agent"]["output_tokens"]
_READ: Final = POSITION["agent"]["input_tokens"]
_KNOWN_AGENTS: Final = 2048
_KNOWN_RECEIVERS: Final = 16


@lru_cache(maxsize=16384)
def component_key(kind: str, *names: str) -> str:
    return finding_key(kind, *names)


class _Keys:
    """The keys of one agent's components. Every run asks for them again."""

    def __init__(self, name: str) -> None:
        self._name, self.own = name, component_key("agent", name)
        self._pairs: dict[str, tuple[str, str]] = {}

    def towards(self, receiver: str) -> tuple[str, str]:
        """Those of the handoff and of the choice."""
        pair = self._pairs.get(receiver)
        if pair is None:
            pair = component_key("handoff", self._name, receiver), component_key("choice", self._name, receiver)
            if len(self._pairs) < _KNOWN_RECEIVERS:
                self._pairs[receiver] = pair
        return pair


_KEYS: Final[dict[str, _Keys]] = {}


def _keys_of(name: str) -> _Keys:
    keys = _KEYS.get(name)
    if keys is None:
        if len(_KEYS) >= _KNOWN_AGENTS:
            _KEYS.clear()
        keys = _KEYS[name] = _Keys(name)
    return keys


def route_shape(run: RunSummary) -> list[str]:
    """The set of handoffs, so that neither repeats nor the order of parallel branches make another route."""
    return sorted([component_key("handoff", each.sender, each.receiver) for each in run.handoffs])


def measure(run: RunSummary, receivers: dict[str, list[str]], usual_route: list[str] | None) -> dict[str, Row]:
    """`receivers` lists whom each agent has ever handed to, so that a handoff not taken counts as a zero."""
    if run.block:
        return {component_key("agent", name): _block_row(agent) for name, agent in run.agents.items()}
    agents, total, most = run.agents, 0, 0
    for agent in agents.values() if len(agents) > 1 else ():
        tokens = _tokens(agent)
        total += tokens
        most = tokens if tokens > most else most
    rows: dict[str, Row] = {}
    for name, agent in agents.items():
        rows[_keys_of(name).own] = _agent_row(agent, agent.turns or 1, _tokens(agent) / total if total else None)
    taken: dict[str, int] = {}
    shape = []
    for handoff in run.handoffs:
        sender, receiver = _keys_of(handoff.sender), handoff.receiver
        key, choice = sender.towards(receiver)
        count = taken[choice] = handoff.count or 1
        shape.append(key)
        rows[key] = _handoff_row(handoff, count, rows.get(sender.own), rows.get(_keys_of(receiver).own))
    for name, agent in agents.items():
        # A turn that failed chose nothing.
        if (others := receivers.get(name)) and not agent.failed_turns:
            sender, turns = _keys_of(name), agent.turns or 1
            for other in others:
                choice = sender.towards(other)[1]
                count = taken.get(choice, 0)
                rows[choice] = [count / turns if count < turns else 1.0]
    shape.sort()
    usual = None if usual_route is None else 1.0 if shape == usual_route else 0.0
    rows[ROUTE] = _route_row(run, usual, sum(taken.values()) - len(taken), most / total if total else None)
    return rows


def abandoned_rows() -> dict[str, Row]:
    """The figures of a run that was cut off say nothing about its agents, so only its failure is kept."""
    return {ROUTE: [0.0 if name == "success" else None for name in POSITION[ROUTE]]}


def _tokens(agent: AgentFigures) -> int:
    return (agent.input_tokens or 0) + (agent.output_tokens or 0)


def _handoff_row(handoff: HandoffFigures, count: int, sender: Row | None, receiver: Row | None) -> Row:
    payload = None if handoff.payload_tokens is None else handoff.payload_tokens / count
    written = None if sender is None else sender[_WRITTEN]
    read = None if receiver is None else receiver[_READ]
    return [
        payload,
        payload / written if written and payload is not None else None,
        read / written if written and read else None,
        None if handoff.wait_ms is None else handoff.wait_ms / count,
        float(count),
    ]


def _agent_row(agent: AgentFigures, turns: int, token_share: float | None) -> Row:
    written, tool_calls, llm_calls = agent.output_tokens, agent.tool_calls, agent.llm_calls
    read, latency_ms, cost_usd, steps = agent.input_tokens, agent.latency_ms, agent.cost_usd, agent.turns
    llm_ms, tool_ms = agent.llm_ms, agent.tool_ms
    return [
        None if written is None else written / turns,
        None if read is None else read / turns,
        None if latency_ms is None else latency_ms / turns,
        llm_ms / written if written and llm_ms is not None else None,
        agent.ttft_ms,
        tool_ms / tool_calls if tool_calls and tool_ms is not None else None,
        None if cost_usd is None else cost_usd / turns,
        tool_calls / turns,
        agent.tool_errors / tool_calls if tool_calls else None,
        agent.llm_errors / llm_calls if llm_calls else None,
        agent.retries / (llm_calls + tool_calls) if llm_calls or tool_calls else None,
        agent.failed_turns / steps if steps else None,
        1.0 if steps > 1 else 0.0,
        token_share,
    ]


def _block_row(agent: AgentFigures) -> Row:
    """Blocks differ in length, so amounts are per call; with no turns to fail, failed model calls are the outcome."""
    row = _agent_row(agent, agent.turns or agent.llm_calls or agent.tool_calls or 1, None)
    *measured, llm_errors, retries, errors, _, _ = row
    if errors is None:
        return [*measured, None, retries, llm_errors, None, None]
    return [*measured, llm_errors, retries, errors, None, None]


def _route_row(run: RunSummary, usual: float | None, loops: int, concentration: float | None) -> Row:
    route = run.route
    busy_ms = sum([agent.latency_ms or 0.0 for agent in run.agents.values()])
    return [
        1.0 if run.outcome == "ok" else 0.0,
        run.score,
        run.wall_ms,
        run.cost_usd,
        float(len(route)),
        float(loops),
        float(len(route) - len(set(route))),
        usual,
        concentration,
        _context_growth(run),
        busy_ms / run.wall_ms if run.wall_ms > 0 and len(run.agents) > 1 else None,
        run.slowest_branch_ms,
        run.join_wait_ms,
        run.parallel_efficiency,
    ]


def _context_growth(run: RunSummary) -> float | None:
    """The mean factor by which input grows from one turn to the next, from the first agent's to the last's."""
    if len(run.route) < 2:
        return None
    first, last = run.agents.get(run.route[0]), run.agents.get(run.route[-1])
    if first is None or last is None or not first.input_tokens or not last.input_tokens:
        return None
    growth = (last.input_tokens / (last.turns or 1)) / (first.input_tokens / (first.turns or 1))
    return float(growth ** (1 / (len(run.route) - 1)))
