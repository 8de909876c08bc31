"""What a decision was asked and what it answered, in a form for people."""

import json
from typing import Any

from headwater.replaying.format.recordings import Decision
from headwater.replaying.format.shapes import SHAPES


def outcome_of(decision: Decision) -> dict[str, Any]:
    """Without ids, times and token counts, which differ between any two runs."""
    outcome: dict[str, Any] = {} if decision.ending == "done" else {"ending": decision.ending}
    if decision.error:
        outcome["error"] = error_text(decision.error)
    if decision.output is None and outcome:
        return outcome
    return outcome | (_model_outcome(decision) if decision.is_http else {"result": decision.output})


def error_text(error: dict[str, Any]) -> str:
    value = error.get("value")
    return f"{error_class(error)}: {value.get('message') if isinstance(value, dict) else value}"


def error_class(error: dict[str, Any]) -> str:
    return str(error.get("$class")).rpartition(":")[2].rpartition(".")[2]


def _model_outcome(decision: Decision) -> dict[str, Any]:
    try:
        shape = SHAPES[decision.via]
        if (body := shape.body_of(decision.output)) is None:
            return {"error": [decision.output["status"], decision.output.get("body") or decision.output.get("text")]}
        text, calls = shape.said(body)
    except (LookupError, TypeError, ValueError, AttributeError):  # A compatible server's own idea of the shape.
        return {"response": decision.output}
    said = {"text": text, "tool_calls": [f"{call.name}({call.arguments})" for call in calls]}
    return {name: value for name, value in said.items() if value}


def outline(decision: Decision, length: int = 100) -> str:
    """One line on how it came out. It holds users' text, so escape it."""
    parts = []
    for name, value in outcome_of(decision).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        parts.append(
            f"calls {', '.join(value)}" if name == "tool_calls" else f"raised {text}" if name == "error" else text
        )
    line = " ".join("; ".join(parts).split())
    return line if len(line) <= length else f"{line[: length - 3]}..."
