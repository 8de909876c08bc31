"""OpenTelemetry's own exporters against a real `headwater serve`: gRPC, logs, and long prompts."""

import socket

import grpc
import pytest
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcLogExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpanExporter
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from headwater_pipeline.ingest.otlp.export import to_protobuf
from tests.support.processes import free_port, headwater, serving, wait_for
from tests.support.traces import chat, request, usage

TOKEN = ("authorization", "Bearer secret")
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
LIMIT = 20 * 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port, env = free_port(), {"HEADWATER_WRITE_TOKEN": "secret"}
    with serving(tmp_path_factory.mktemp("home"), "--grpc-port", port, "--otlp-max-bytes", LIMIT, env=env) as client:
        client.grpc = f"127.0.0.1:{port}"
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, what="the gRPC port")
        yield client


def export_a_run(server, protocol):
    """Its prompts take 14 MB, in one request, and one of them 5 MB. Returns its id."""
    headers = dict([TOKEN, ("x-headwater-project", protocol)])
    if protocol == "grpc":
        settings = {"endpoint": server.grpc, "insecure": True, "headers": headers, "timeout": 60}
        of_spans, of_logs = GrpcSpanExporter(**settings, compression=grpc.Compression.Gzip), GrpcLogExporter(**settings)
    else:
        of_spans = OTLPSpanExporter(f"{server.url}/v1/traces", headers=headers, timeout=60)
        of_logs = OTLPLogExporter(f"{server.url}/v1/logs", headers=headers, timeout=60)
    spans, logs = TracerProvider(), LoggerProvider()
    spans.add_span_processor(BatchSpanProcessor(of_spans))
    logs.add_log_record_processor(BatchLogRecordProcessor(of_logs))
    tracer = spans.get_tracer("test")
    writer = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "writer"}
    with tracer.start_as_current_span("turn", attributes=writer) as turn:
        for size in [200_000] * 44 + [5_000_000]:
            call = {"gen_ai.operation.name": "chat", "input.value": "x" * size, **usage(12, 3)}
            tracer.start_span("chat", attributes=call).end()
        graded = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": 0.25}
        logs.get_logger("judge").emit(event_name="gen_ai.evaluation.result", attributes=graded)
    spans.shutdown()
    logs.shutdown()
    return f"{turn.get_span_context().trace_id:032x}"


def test_spans_and_scores_arrive_by_both_protocols(server):
    runs = {protocol: export_a_run(server, protocol) for protocol in ("grpc", "http")}
    for project, run_id in runs.items():

        def read(path, project=project):
            return server.get(path, params={"project": project}).json()

        wait_for(lambda: read("/api/totals").get("llm_calls") == 45, what=project)
        found = read("/api/totals")
        assert (found["llm_calls_by_agent"], found["input_tokens"]) == ({"writer": 45}, 45 * 12)
        scores = wait_for(lambda run_id=run_id: read(f"/api/runs/{run_id}").get("scores"))
        assert [(each["name"], each["score"], each["source"]) for each in scores] == [("helpful", 0.25, "judge")]


@pytest.mark.parametrize(
    ("body", "metadata", "code", "cause"),
    [
        (to_protobuf(request(chat(0, 1))), [], "UNAUTHENTICATED", "write token"),
        (to_protobuf(request(chat(0, 1))), [("authorization", "Bearer wrong")], "UNAUTHENTICATED", "write token"),
        (b"\xff\xff", [TOKEN], "INVALID_ARGUMENT", "protobuf"),
        (bytes(LIMIT + 1), [TOKEN], "RESOURCE_EXHAUSTED", str(LIMIT)),
    ],
    ids=["no token", "wrong token", "broken", "large"],
)
def test_a_refusal_over_grpc_names_its_cause(server, body, metadata, code, cause):
    with grpc.insecure_channel(server.grpc) as channel, pytest.raises(grpc.RpcError) as refused:
        channel.unary_unary(EXPORT)(body, metadata=metadata, timeout=60)
    assert refused.value.code().name == code
    assert cause in refused.value.details()


def test_a_grpc_port_that_is_taken_stops_the_server(server, tmp_path):
    port = server.grpc.partition(":")[2]
    done = headwater("serve", "--port", free_port(), "--grpc-port", port, "--home", tmp_path)
    assert done.returncode == 2
    assert f"cannot listen for gRPC on {server.grpc}" in done.stderr
