"""Spans a second, from the first request until all can be queried: embedded `serve` beside Arize Phoenix.

    python -m benchmarks.otlp [--phoenix PYTHON]

PYTHON is the interpreter of an environment with Phoenix, which starts only with these two bounds:

    pip install arize-phoenix==20.26.1 'opentelemetry-instrumentation>=0.55b0' 'opentelemetry-sdk<1.46'

Both servers get the same OpenInference spans, captured from LangGraph and the OpenAI Agents SDK, in protobuf requests
of 512 over one loopback connection.
"""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from headwater_pipeline.ingest.otlp.export import to_protobuf
from tests.support.processes import free_port, running, serving, wait_for
from tests.support.traces import capture, from_file

CAPTURES = ("langgraph-openinference", "openai-agents-openinference")
REQUEST_SPANS = 512
MUST_REACH = 10
# Phoenix's gRPC port binds every interface and has no setting against that. It is not needed here.
START_PHOENIX = """
import sys
from phoenix.server.grpc_server import GrpcServer
async def stay_closed(self): pass
GrpcServer.__aenter__ = stay_closed
from phoenix.server.main import main
sys.argv = ["phoenix", "serve"]
main()
"""
PHOENIX_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}


class Load(NamedTuple):
    requests: list[bytes]
    spans: int
    events: int


class Result(NamedTuple):
    spans_a_second: float
    cpu_microseconds: float


def build_load(at_least: int) -> Load:
    """Copies of the captures, each with ids of its own, batched across traces as an exporter would."""
    lines = [line for name in CAPTURES for line in capture(name)]
    sample = [
        span
        for line in lines
        for part in TracesData.FromString(to_protobuf(line)).resource_spans[0].scope_spans
        for span in part.spans
    ]
    period = max(span.end_time_unix_nano for span in sample) - min(span.start_time_unix_nano for span in sample)
    copies = -(-at_least // len(sample))
    requests, batch = [], TracesData()
    spans = batch.resource_spans.add().scope_spans.add().spans
    sample.sort(key=lambda span: span.end_time_unix_nano)
    for copy in range(copies):
        tag = (copy + 1).to_bytes(4)
        for original in sample:
            span = spans.add()
            span.CopyFrom(original)
            span.trace_id, span.span_id = tag + span.trace_id[4:], tag + span.span_id[4:]
            span.parent_span_id = span.parent_span_id and tag + span.parent_span_id[4:]
            span.start_time_unix_nano -= (copies - copy) * period
            span.end_time_unix_nano -= (copies - copy) * period
            if len(spans) == REQUEST_SPANS:
                requests.append(batch.SerializeToString())
                batch = TracesData()
                spans = batch.resource_spans.add().scope_spans.add().spans
    return Load([*requests, batch.SerializeToString()], copies * len(sample), copies * len(from_file(*lines)))


def measure(client: httpx.Client, pid: int, load: Load, all_there: Callable[[], bool]) -> Result:
    server = psutil.Process(pid)
    began, cpu_before = time.monotonic(), sum(server.cpu_times()[:2])
    for body in load.requests:
        while True:
            reply = client.post("/v1/traces", content=body, headers={"content-type": "application/x-protobuf"})
            if reply.status_code not in (429, 503):
                break
            time.sleep(0.2)
        reply.raise_for_status()
    while not all_there():
        if time.monotonic() > began + 900:
            raise SystemExit("not every span could be queried after 15 minutes")
        time.sleep(0.5)
    seconds, cpu = time.monotonic() - began, sum(server.cpu_times()[:2]) - cpu_before
    return Result(load.spans / seconds, cpu / load.spans * 1e6)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A directory for a server, whose log is shown only if something fails."""
    log = io.StringIO()
    try:
        with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(log):
            yield Path(directory)
    except BaseException:
        print(log.getvalue(), file=sys.stderr)
        raise


def measure_headwater(spans: int) -> Result:
    """Every event counts, so the time includes the wait before the last runs are closed."""
    load = build_load(spans)
    with scratch() as home, serving(home) as client:
        return measure(
            client, client.process.pid, load, lambda: client.get("/api/totals").json()["events"] == load.events
        )


def measure_phoenix(python: str, spans: int) -> Result:
    load, port = build_load(spans), free_port()
    with (
        scratch() as home,
        running(
            [python, "-c", START_PHOENIX],
            PHOENIX_SETTINGS | {"PHOENIX_PORT": str(port), "PHOENIX_WORKING_DIR": str(home)},
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300) as client,
    ):
        wait_for(lambda: process.poll() is not None or client.get("/healthz").is_success, timeout=600)
        if process.poll() is not None:
            raise SystemExit("Phoenix did not start")

        def all_there() -> bool:
            reply = client.post("/graphql", json={"query": "{ projects { edges { node { recordCount } } } }"}).json()
            return bool(sum(edge["node"]["recordCount"] for edge in reply["data"]["projects"]["edges"]) == load.spans)

        return measure(client, process.pid, load, all_there)


def show(name: str, result: Result) -> None:
    print(f"{name:<10} {result.spans_a_second:>8,.0f} spans a second {result.cpu_microseconds:>9,.0f} CPU µs a span")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--phoenix", metavar="PYTHON")
    parser.add_argument("--spans", type=int, default=200_000)
    parser.add_argument("--phoenix-spans", type=int, default=3000)
    args = parser.parse_args()
    show("Headwater", ours := measure_headwater(args.spans))
    if not args.phoenix:
        return 0
    show("Phoenix", theirs := measure_phoenix(args.phoenix, args.phoenix_spans))
    ratio = ours.spans_a_second / theirs.spans_a_second
    print(f"{ratio:.0f} times its rate, on 1/{theirs.cpu_microseconds / ours.cpu_microseconds:.0f} of its CPU a span")
    return 0 if ratio >= MUST_REACH else 1


if __name__ == "__main__":
    sys.exit(main())
