"""Runs of one model call and one tool call, to be bent one way at a time."""

import random

from benchmarks.fleet import START

MINUTE, HOUR, DAY = 60, 3600, 86_400
DOWN = {"status": "error", "error_class": "overloaded", "detail": "HTTP 529 overloaded_error"}


def run(at, model=None, tool=None, end=None, more=(), **labels):
    """`model`, `tool` and `end` change those events. With `end=False` it has none."""
    labels = {"run_id": f"run-{at:.3f}-{labels.get('service', '')}", "agent": "clerk", "service": "desk"} | labels
    call = {"type": "llm_call", "provider": "openai", "model": "gpt-4.1", "duration_ms": 900, "output_tokens": 50}
    events = [
        {"type": "run_start"},
        call | {"status": "ok"} | (model or {}),
        {"type": "tool_call", "tool": "search", "duration_ms": 200, "result_bytes": 500, "status": "ok"} | (tool or {}),
        *more,
    ]
    if (model or {}).get("status") == "error" and not more:
        events[2:], end = [], {"status": "error"} | (end or {})
    if end is not False:
        events.append({"type": "run_end", "status": "ok"} | (end or {}))
    return [labels | {"ts": START + at + 0.5 * place} | event for place, event in enumerate(events)]


def runs(start, until, gap=5.0, seed=0, **fields):
    """At random times. A field that is a function is called for each run, with the random generator."""
    rng, at, events = random.Random(f"{seed} {start}"), start, []
    while (at := at + rng.expovariate(1 / gap)) < until:
        events += run(at, **{name: value(rng) if callable(value) else value for name, value in fields.items()})
    return events


def causes(incidents):
    return [(each.severity, f"{each.cause.kind}:{each.cause.name}") for each in incidents]
