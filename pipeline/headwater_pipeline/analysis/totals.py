"""The totals of a file. `queries/totals.py` gives the same for the store, and a test keeps the two in step."""

from collections import Counter
from typing import Any

from headwater_schemas.event import CONTROL_TYPES, Event


class Totals:
    def __init__(self) -> None:
        self._by_type: Counter[str] = Counter()
        self._runs: set[int] = set()
        self._calls_by_agent: Counter[str] = Counter()
        self._handoffs: Counter[tuple[str, str]] = Counter()
        self._input = self._output = self._cached = self._tool_errors = self._unpriced = 0
        self._cost = 0.0

    def add(self, events: list[Event]) -> None:
        for event in events:
            kind = event.type
            self._by_type[kind] += 1
            if event.run_id is not None and kind != "score":
                self._runs.add(hash((event.project, event.run_id)))
            if kind == "llm_call":
                self._calls_by_agent[event.agent] += 1
                self._input += event.input_tokens or 0
                self._output += event.output_tokens or 0
                self._cached += event.cached_tokens or 0
                self._cost += event.cost_usd or 0.0
                self._unpriced += event.cost_usd is None
            elif kind == "tool_call":
                self._tool_errors += event.status == "error"
            elif kind == "handoff" and event.to_agent:
                self._handoffs[event.agent, event.to_agent] += 1

    def as_json(self) -> dict[str, Any]:
        return {
            "events": sum(count for kind, count in self._by_type.items() if kind not in CONTROL_TYPES),
            "runs": len(self._runs),
            "llm_calls": self._by_type["llm_call"],
            "input_tokens": self._input,
            "output_tokens": self._output,
            "cached_tokens": self._cached,
            "cost_usd": round(self._cost, 9),
            "unpriced_llm_calls": self._unpriced,
            "tool_calls": self._by_type["tool_call"],
            "tool_errors": self._tool_errors,
            "llm_calls_by_agent": dict(sorted(self._calls_by_agent.items())),
            "handoffs": [[*pair, count] for pair, count in sorted(self._handoffs.items())],
        }
