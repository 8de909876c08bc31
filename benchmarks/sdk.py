"""What the SDK costs its host, beside the OpenTelemetry SDK: python -m benchmarks.sdk

Exits 1 if `emit` costs over a third of a span, the import takes longer, or memory grows with the broker down.
"""

import logging
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence

import psutil
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import headwater

CALLS, ROUNDS = 2000, 15
OUTAGE_EVENTS = 500_000
FIELDS = {"agent": "writer", "model": "gpt-4o", "input_tokens": 1200, "output_tokens": 80, "status": "ok"}
IMPORTS = {
    "import headwater": "import headwater",
    "import and instrument()": "import headwater; headwater.instrument()",
    "import OpenTelemetry": "import opentelemetry.sdk.trace.export",
}


class Discard(SpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS


def caller_microseconds(call: Callable[[], object]) -> float:
    began = time.thread_time()
    for _ in range(CALLS):
        call()
    return (time.thread_time() - began) / CALLS * 1e6


def compare_calls() -> bool:
    headwater.init(file=os.devnull)
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Discard(), max_queue_size=2 * CALLS))
    tracer = provider.get_tracer("benchmark")
    emits, spans = [], []
    for _ in range(ROUNDS):
        with headwater.run():
            emits.append(caller_microseconds(lambda: headwater.emit("llm_call", **FIELDS)))
        # The cheapest kind of span: one that is never made current.
        spans.append(caller_microseconds(lambda: tracer.start_span("llm_call", attributes=FIELDS).end()))
        provider.force_flush()
        if not headwater.flush(30):
            sys.exit("events were dropped, so the time would flatter emit")
    emit, span = statistics.median(emits), statistics.median(spans)
    print(f"emit {emit:.1f} µs, span {span:.1f} µs of the caller's CPU: ratio {emit / span:.2f} (limit 0.33)")
    return emit / span <= 1 / 3


def import_milliseconds(statement: str) -> float:
    code = f"import time; began = time.process_time(); {statement}; print(time.process_time() - began)"
    return 1000 * statistics.median(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def compare_imports() -> bool:
    times = {name: import_milliseconds(statement) for name, statement in IMPORTS.items()}
    print(", ".join(f"{name} {milliseconds:.1f} ms" for name, milliseconds in times.items()))
    return times["import headwater"] <= times["import OpenTelemetry"]


def measure_outage() -> bool:
    logging.getLogger("headwater").setLevel(logging.ERROR)
    with socket.socket() as silent:  # Bound but not listening, so that connections are refused.
        silent.bind(("127.0.0.1", 0))
        headwater.init(kafka=f"127.0.0.1:{silent.getsockname()[1]}", exit_timeout=0)
        process = psutil.Process()
        before, growth = process.memory_info().rss, []
        for _ in range(2):
            for _ in range(OUTAGE_EVENTS):
                headwater.emit("llm_call", **FIELDS)
            growth.append((process.memory_info().rss - before) / 2**20)
    print(f"broker down: +{growth[0]:.0f} MiB after {OUTAGE_EVENTS:,} events, +{growth[1]:.0f} MiB after twice that")
    print(headwater.stats())
    return growth[1] - growth[0] < 5


if __name__ == "__main__":
    sys.exit(0 if all([compare_calls(), compare_imports(), measure_outage()]) else 1)
