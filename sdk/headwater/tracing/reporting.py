"""Tell Headwater what an agent means to do and what it decided. Each helper takes further fields by keyword."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from headwater.core.position import Position, current, new_id
from headwater.core.safety import harmless
from headwater.delivery import client
from headwater.tracing import interception
from headwater.tracing.content import BYTES_PER_TOKEN, describe
from headwater.tracing.streams import Activity

Strategy = Literal["retry", "backoff", "alternate_tool", "alternate_model", "restore", "replan", "escalate", "abort"]


def handoff(to_agent: str, payload: Any = None, *, parent: Position | None = None, **fields: Any) -> str:
    """Pass work from the current agent, or from `agent=`, to another.

    Returns the agent to go to, which is `to_agent` unless a replay sends the work elsewhere.
    """
    position = parent or current()
    to_agent = interception.ask_handoff(position, to_agent, payload)
    described = {} if payload is None else describe("payload", payload) or {}
    if described:
        described["payload_tokens"] = max(1, described["payload_bytes"] // BYTES_PER_TOKEN)
    client.emit_at(position, "handoff", {"to_agent": to_agent, "span_id": new_id(), **described, **fields})
    return to_agent


def stream() -> Activity:
    """Open the current agent's token stream, for a model that is not captured: `with stream() as s: s.tokens(n)`."""
    return Activity(current())


def _listed(texts: str | Iterable[str] | None) -> list[str] | None:
    if texts is None:
        return None
    return [texts] if isinstance(texts, str) else list(texts)


@harmless
def goal(
    goal: str,
    *,
    constraints: str | Iterable[str] | None = None,
    success_criteria: str | Iterable[str] | None = None,
    deadline: datetime | timedelta | str | None = None,
    budget_usd: float | None = None,
    max_steps: int | None = None,
    **fields: Any,
) -> None:
    """State what the run is for, and its limits. A `timedelta` counts from now; a naive `datetime` is local."""
    if isinstance(deadline, timedelta):
        deadline = datetime.now(UTC) + deadline
    client.emit(
        "goal",
        goal=goal,
        constraints=_listed(constraints),
        success_criteria=_listed(success_criteria),
        deadline=deadline.astimezone(UTC) if isinstance(deadline, datetime) else deadline,
        budget_usd=budget_usd,
        max_steps=max_steps,
        **fields,
    )


@harmless
def plan(tasks: Iterable[str | Mapping[str, Any]], **fields: Any) -> None:
    """State or replace the plan. A task is an id, or a mapping with `id`, `depends_on` and `priority`."""
    client.emit("plan", tasks=[dict(task) if isinstance(task, Mapping) else {"id": task} for task in tasks], **fields)


@harmless
def memory(op: Literal["read", "write", "update", "delete"], key: str, **fields: Any) -> None:
    """Report a use of memory, with any of `revision`, `age_s`, `source`, `score` and `relevant`."""
    client.emit("memory", op=op, key=key, **fields)


@harmless
def verification(verifier: str, result: bool | Literal["pass", "fail"], **fields: Any) -> None:
    """Report a check of the work, with any of `evidence` and `next_action`."""
    verdict = result if isinstance(result, str) else "pass" if result else "fail"
    client.emit("verification", verifier=verifier, result=verdict, **fields)


@harmless
def recovery(strategy: Strategy, **fields: Any) -> None:
    """Report that a failure was dealt with, so that it does not count as hidden."""
    client.emit("recovery", strategy=strategy, **fields)


def approval(
    decision: Literal["requested", "granted", "denied"] = "requested", *, id: str | None = None, **fields: Any
) -> str:
    """Report a request to a person or their decision, with any of `tool`, `approver` and `reason`.

    Returns the id, new unless given. Pass the request's id with the decision.
    """
    id = id or new_id()
    client.emit_at(current(), "approval", {"id": id, "decision": decision, **fields})
    return id


def checkpoint(id: str | None = None, **fields: Any) -> str:
    """Report that state was saved. Returns the id, new unless given."""
    id = id or new_id()
    client.emit_at(current(), "checkpoint", {"id": id, **fields})
    return id


@harmless
def change(
    what: Literal["prompt", "model", "tool", "config", "deploy"], before: Any = None, after: Any = None, **fields: Any
) -> None:
    """Report a deliberate change, so that drift which follows can be traced to it."""
    client.emit("change", what=what, before=before, after=after, **fields)
