"""Captured and made-up OTLP, and ways to run it through the traces stage."""

import gzip
import json
from collections import Counter
from itertools import count
from pathlib import Path

from headwater_pipeline.ingest.otlp import decode_request
from headwater_processors.processor import Placement
from headwater_processors.traces import TracesProcessor
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules

CAPTURE_DIRECTORY = Path(__file__).parents[1] / "traces" / "captures"
TRUTH = json.loads((CAPTURE_DIRECTORY / "truth.json").read_text())
T0 = 1_800_000_000.0
_ids = count(1)


def capture(name):
    """Its requests, as the exporter sent them."""
    return gzip.decompress((CAPTURE_DIRECTORY / f"{name}.jsonl.gz").read_bytes()).splitlines()


def expected(name):
    return TRUTH[name]["totals"]


def span(name, start, end, parent=None, attributes=None, *, trace=None, error=None, exception=None, **more):
    """An OTLP/JSON span, timed in seconds after T0. Without a parent or a trace it starts a trace."""
    made = {
        "traceId": trace or (parent["traceId"] if parent else f"{next(_ids):032x}"),
        "spanId": f"{next(_ids):016x}",
        "parentSpanId": parent["spanId"] if parent else "",
        "name": name,
        "startTimeUnixNano": str(round((T0 + start) * 1000) * 10**6),
        "endTimeUnixNano": str(round((T0 + end) * 1000) * 10**6),
        "attributes": pairs(attributes or {}),
        **more,
    }
    if error is not None:
        made["status"] = {"code": 2, "message": error}
    if exception:
        made["events"] = [{"name": "exception", "attributes": pairs({"exception.type": exception})}]
    return made


def agent(name, start, end, parent=None, attributes=None, **more):
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(f"invoke_agent {name}", start, end, parent, own | (attributes or {}), **more)


def usage(tokens_in, tokens_out):
    return {"gen_ai.usage.input_tokens": tokens_in, "gen_ai.usage.output_tokens": tokens_out}


def chat(start, end, parent=None, attributes=None, tokens=(100, 10), **more):
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **(usage(*tokens) if tokens else {})}
    return span("chat", start, end, parent, own | (attributes or {}), **more)


def tool(name, start, end, parent=None, attributes=None, **more):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return span(f"execute_tool {name}", start, end, parent, own | (attributes or {}), **more)


def pairs(attributes):
    """A list or an object goes as JSON text, as most instrumentations send it."""
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
    return [
        {
            "key": key,
            "value": {kinds[type(value)]: value} if type(value) in kinds else {"stringValue": json.dumps(value)},
        }
        for key, value in attributes.items()
    ]


def request(*spans, scope="test", resource=None):
    described = {"attributes": pairs({"service.name": "shop"} | (resource or {}))}
    group = {"resource": described, "scopeSpans": [{"scope": {"name": scope}, "spans": list(spans)}]}
    return json.dumps({"resourceSpans": [group]}).encode()


def log(name, at, about=None, attributes=None, body=None):
    """An OTLP/JSON log record, which may name a span."""
    record = {
        "eventName": name,
        "timeUnixNano": str(round((T0 + at) * 1000) * 10**6),
        "attributes": pairs(attributes or {}),
    }
    if body is not None:
        record["body"] = pairs({"": body})[0]["value"]
    return record | ({"traceId": about["traceId"], "spanId": about["spanId"]} if about else {})


def log_request(*records):
    group = {"resource": {"attributes": pairs({"service.name": "shop"})}, "scopeLogs": [{"logRecords": list(records)}]}
    return json.dumps({"resourceLogs": [group]}).encode()


def decoded(body):
    spans, bad = decode_request(body, "application/json")
    assert not bad
    return spans


class Live:
    """The processor on a clock that ticks as a server's does. With `restarting`, it is restored at every step."""

    def __init__(self, restarting=False, since=T0):
        self.now, self.outputs, self._restarting, self._since = T0, [], restarting, since
        self.processor = self._start(None)

    def _start(self, snapshot):
        processor = TracesProcessor(Placement())
        if snapshot:
            processor.restore(snapshot)
        processor.configure(parse_rules({}), self._since)
        return processor

    def send(self, *bodies):
        for body in bodies:
            spans = decoded(body)
            for each in spans:
                each.arrived = self.now
            self.processor.process(spans)
        return self.wait(0.25)

    def wait(self, seconds, step=0.25):
        for _ in range(round(seconds / step)):
            self.now += step
            self.processor.tick(self.now)
            self.outputs += self.processor.drain()
        if self._restarting:
            self.processor = self._start(self.processor.snapshot())
        return self

    def events(self, *types):
        return [each for each in self.outputs if isinstance(each, Event) and (not types or each.type in types)]


def from_file(*bodies):
    """The events that `analyze` would see."""
    stage = Live(since=None)
    for each in sorted((each for body in bodies for each in decoded(body)), key=lambda each: each.ended_at):
        stage.processor.tick(each.ended_at - 1e-6)
        each.arrived = stage.now = each.ended_at
        stage.processor.process([each])
    stage.processor.tick(stage.now)
    stage.processor.finish(stage.now)
    stage.outputs = stage.processor.drain()
    return stage.events()


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def totals(events):
    calls, tools = of_type(events, "llm_call"), of_type(events, "tool_call")
    handoffs = Counter((event.agent, event.to_agent) for event in of_type(events, "handoff"))
    return {
        "runs": len({event.run_id for event in events}),
        "llm_calls": len(calls),
        **{
            name: sum(getattr(call, name) or 0 for call in calls)
            for name in ("input_tokens", "output_tokens", "cached_tokens")
        },
        "llm_calls_by_agent": dict(Counter(call.agent for call in calls)),
        "tool_calls": len(tools),
        "tool_errors": sum(call.status == "error" for call in tools),
        "handoffs": sorted([*pair, times] for pair, times in handoffs.items()),
    }


def comparable(found, wanted):
    """The part of some totals that a capture's spans can show."""
    return {name: sorted(found[name]) if name == "handoffs" else found[name] for name in wanted}


ODD_VALUES = [None, True, -1, 0, 2**64, 1e300, "", "x" * 5000, "{", "[]", '{"a": [1]}', "NaN", [], [[]], {}, {"a": 1}]


def mutate(value, chance):
    """Replace, drop or copy one thing somewhere inside."""
    places = []

    def visit(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                visit(node[key])

    visit(value)
    for node, key in chance.sample(places, min(len(places), chance.choice([2, 20]))):
        if isinstance(node, dict) and key in node:
            others = [other[key] for other, name in places if name == key and key in other]
            node[key] = json.loads(json.dumps(chance.choice(chance.choice([ODD_VALUES, others]))))
