"""A model's calls of tools that it was not offered. Frameworks answer those in words, with no call to watch.

Such a request waits on the run. Unless a tool of that name turns out to run after all, it is reported as a failed call
when its agent next calls a model, or when the run ends.
"""

import contextlib
from typing import Any

import orjson

from headwater.core import lifecycle
from headwater.core.position import Position, new_id
from headwater.delivery import client
from headwater.tracing.content import describe

ERROR_CLASS = "unknown_tool"
MAX_WAITING = 256


def expect(position: Position, tool: str, arguments: Any) -> None:
    run = position.lineage()[-1]
    if position.run_id and len(run.unmet_requests) < MAX_WAITING:
        with contextlib.suppress(ValueError):
            arguments = orjson.loads(arguments or "{}")
        fields = {"tool": tool or "unnamed", "span_id": new_id(), **(describe("args", arguments) or {})}
        with lifecycle.lock:
            run.unmet_requests += ((Position(position.labels, run_labels=position.run_labels), fields),)


def withdraw(position: Position, tool: str) -> None:
    run = position.lineage()[-1]
    if run.unmet_requests:
        with lifecycle.lock:
            run.unmet_requests = tuple(each for each in run.unmet_requests if each[1]["tool"] != tool)


def report(run: Position, *agents: str | None) -> None:
    """Those of these agents, or of all if none is given."""
    if not run.unmet_requests:
        return
    with lifecycle.lock:
        due = [each for each in run.unmet_requests if not agents or each[0].agent in agents]
        run.unmet_requests = tuple(each for each in run.unmet_requests if each not in due)
    for position, fields in due:
        failure = {"status": "error", "error_class": ERROR_CLASS, "detail": "the model asked for a tool that it lacks"}
        client.emit_at(position, "tool_call", fields | failure)
