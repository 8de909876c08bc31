"""A run's events as OTLP/JSON in the GenAI conventions. Each event also travels whole, so a re-import loses nothing."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec
import orjson
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from headwater_schemas.event import Event

Json = dict[str, Any]

# Well under the body limits of collectors, and our own.
_REQUEST_BYTES = 1024 * 1024
_NOTES_A_SPAN = 16
_OPERATIONS = {"step": "invoke_agent", "llm_call": "chat", "tool_call": "execute_tool", "handoff": "handoff"}
_ATTRIBUTES = {
    "agent": "gen_ai.agent.name",
    "model": "gen_ai.request.model",
    "provider": "gen_ai.provider.name",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "cost_usd": "gen_ai.usage.cost",
    "tool": "gen_ai.tool.name",
    "to_agent": "gen_ai.handoff.to_agent",
    "error_class": "error.type",
    "prompt_version": "headwater.prompt_version",
}
_INTERNAL, _CLIENT = 1, 3
_ERROR = 2


def export_run(events: list[Event]) -> Iterator[bytes]:
    """Requests of one line each, from one run's events in order of time. The same run gives the same ids."""
    first = events[0]
    resource = _attributes({"service.name": first.project, "headwater.project": first.project})
    batch: list[orjson.Fragment] = []
    size = 0
    for span in _spans(events):
        if batch and size > _REQUEST_BYTES:
            yield _request(resource, batch)
            batch, size = [], 0
        encoded = orjson.dumps(span)
        batch.append(orjson.Fragment(encoded))
        size += len(encoded)
    yield _request(resource, batch)


def to_protobuf(line: bytes) -> bytes:
    """An exported request in the binary encoding, which every OTLP receiver takes."""
    from google.protobuf.json_format import ParseDict
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    request = orjson.loads(line)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return ParseDict(request, TracesData()).SerializeToString()


def _request(resource: list[Json], spans: list[orjson.Fragment]) -> bytes:
    group = {"resource": {"attributes": resource}, "scopeSpans": [{"scope": {"name": "headwater"}, "spans": spans}]}
    return orjson.dumps({"resourceSpans": [group]}) + b"\n"


def _spans(events: list[Event]) -> Iterator[Json]:
    first = events[0]
    trace_id = xxh3_128_hexdigest(f"{first.project}\0{first.run_id}".encode())
    root_id = trace_id[:16]
    calls = [event for event in events if event.type in _OPERATIONS]
    steps = [event for event in calls if event.type == "step"]
    for event in calls:
        operation, step = _OPERATIONS[event.type], _step_of(event, steps)
        subject = {"llm_call": event.model, "tool_call": event.tool, "handoff": event.to_agent}.get(
            event.type, event.agent
        )
        facts = {key: getattr(event, name) for name, key in _ATTRIBUTES.items()}
        yield {
            **_timed(trace_id, _span_id(event), _start(event), event.ts),
            "parentSpanId": _span_id(step) if step else root_id,
            "name": f"{operation} {subject or ''}".strip(),
            "kind": _CLIENT if event.type == "llm_call" else _INTERNAL,
            "attributes": _attributes({"gen_ai.operation.name": operation, **facts, "headwater.event": _whole(event)}),
            "status": _status(event),
        }
    # The other events are instants, which viewers show as marks on a span.
    notes = [event for event in events if event.type not in _OPERATIONS]
    groups = [notes[start : start + _NOTES_A_SPAN] for start in range(0, len(notes), _NOTES_A_SPAN)]
    for group in groups[1:]:
        timed = _timed(trace_id, _span_id(group[0]), group[0].ts, group[-1].ts)
        yield {**timed, "parentSpanId": root_id, "name": "events", **_marks(group, {})}
    ending = next((event for event in reversed(events) if event.type == "run_end"), None)
    task_type = next((event.task_type for event in events if event.task_type), None)
    yield {
        **_timed(trace_id, root_id, min(map(_start, events)), events[-1].ts),
        "name": f"invoke_workflow {task_type or 'run'}",
        "status": _status(ending) if ending else {},
        **_marks(groups[0] if groups else [], {"headwater.run_id": first.run_id, "headwater.task_type": task_type}),
    }


def _step_of(event: Event, steps: list[Event]) -> Event | None:
    """The step that it names as its parent, else its agent's step at the time."""
    if event.type == "step":
        return None
    named = (step for step in steps if event.parent_id and step.span_id == event.parent_id)
    around = (step for step in steps if step.agent == event.agent and _start(step) <= event.ts <= step.ts)
    return next(named, None) or next(around, None)


def _marks(events: list[Event], attributes: Json) -> Json:
    marks = [
        {
            "timeUnixNano": _nanos(event.ts),
            "name": event.type,
            "attributes": _attributes({"headwater.event": _whole(event)}),
        }
        for event in events
    ]
    described = _attributes({"gen_ai.operation.name": "invoke_workflow", **attributes})
    return {"kind": _INTERNAL, "attributes": described, "events": marks}


def _timed(trace_id: str, span_id: str, start: float, end: float) -> Json:
    return {"traceId": trace_id, "spanId": span_id, "startTimeUnixNano": _nanos(start), "endTimeUnixNano": _nanos(end)}


def _start(event: Event) -> float:
    return max(0.0, event.ts - (event.duration_ms or 0) / 1000)


def _nanos(seconds: float) -> str:
    return str(round(seconds * 1e6) * 1000)


def _span_id(event: Event) -> str:
    return xxh3_64_hexdigest(f"{event.agent}\0{event.event_id}".encode())


def _status(event: Event) -> Json:
    return {"code": _ERROR, "message": event.detail or ""} if event.status == "error" else {}


def _whole(event: Event) -> str:
    fields = msgspec.to_builtins(event)
    fields.pop("arrived", None)
    return orjson.dumps(fields.pop("extra", {}) | fields).decode()


def _attributes(values: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value: str | int | float) -> Json:
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue": value} if isinstance(value, float) else {"stringValue": value}
