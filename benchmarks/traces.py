"""Spans a second that one project's traces stage takes on one core: python -m benchmarks.traces

The spans are the captures' own, with new ids, arriving at a steady rate. The stage is also timed as on Kafka, where it
decodes each span and encodes each event, and beside the OTLP route, which reads each span first.
"""

import time
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from headwater_pipeline.compiled import use_compiled

if __name__ == "__main__":
    use_compiled()

from headwater_pipeline.cli.daemon import prepare_daemon
from headwater_pipeline.engine.stage import TICK_SECONDS, Stage
from headwater_pipeline.engine.topology import TRACES
from headwater_pipeline.ingest.otlp import parse_request
from headwater_pipeline.ingest.otlp.export import to_protobuf
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules
from headwater_schemas.span import Span
from tests.support.traces import T0, capture, decoded, from_file

CAPTURES = ("langgraph-openinference", "openai-agents-openinference", "pydantic-ai")
SPANS_A_SECOND, SECONDS = 2000, 90


def ticks(sample: list[Span]) -> Iterator[list[bytes]]:
    """What arrives in each tick."""
    copies = round(SPANS_A_SECOND * TICK_SECONDS / len(sample))
    for tick in range(int(SECONDS / TICK_SECONDS)):
        now = T0 + tick * TICK_SECONDS
        yield [
            msgspec.json.encode(renamed(span, f"{tick:06x}{copy:02x}", now))
            for copy in range(copies)
            for span in sample
        ]


def renamed(span: Span, name: str, now: float) -> Span:
    ids = {field: (value := getattr(span, field)) and name + value[8:] for field in ("trace_id", "thread")}
    return replace(span, **ids, response_id=span.response_id and span.response_id + name, arrived=now)


def stage_cost(name: str) -> tuple[float, float]:
    """Microseconds a span: the stage alone, and with its decoding and encoding."""
    sample = [span for body in capture(name) for span in decoded(body)]
    stage, decode, load = Stage(TRACES, Placement()), msgspec.json.Decoder(Span).decode, list(ticks(sample))
    stage.configure(parse_rules({}), T0)
    events, in_stage, began = 0, 0.0, time.thread_time()
    for tick, lines in enumerate([*load, *[[]] * int(60 / TICK_SECONDS)]):
        spans, entered = [decode(line) for line in lines], time.thread_time()
        stage.offer(spans)
        outputs = stage.advance(T0 + tick * TICK_SECONDS)
        in_stage += time.thread_time() - entered
        events += len([msgspec.json.encode(output) for output in outputs if isinstance(output, Event)])
    whole, count = time.thread_time() - began, sum(map(len, load))
    assert events == len(from_file(*capture(name))) * count // len(sample), "some events were not made"
    return in_stage / count * 1e6, whole / count * 1e6


def route_cost(name: str) -> float:
    bodies, best = [to_protobuf(body) for body in capture(name)], float("inf")
    for _ in range(30):
        began = time.thread_time()
        count = sum(len(parse_request(body, "application/x-protobuf")[0]) for body in bodies)
        best = min(best, (time.thread_time() - began) / count * 1e6)
    return best


def main() -> None:
    prepare_daemon()
    for name in CAPTURES:
        alone, whole = stage_cost(name)
        print(
            f"{name:30}{alone:5.1f} µs in the stage, {whole:5.1f} µs as on Kafka: {1e6 / whole:7,.0f} spans a second. "
            f"The route: {route_cost(name):5.1f} µs."
        )


if __name__ == "__main__":
    main()
