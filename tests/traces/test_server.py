"""The routes of a real `headwater serve`."""

import gzip
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from starlette.testclient import TestClient

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.ingest.otlp import decode_request
from headwater_pipeline.ingest.otlp.export import to_protobuf
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access
from headwater_pipeline.web.services import Services
from tests.support.processes import HEADWATER, free_port, headwater, running, serving, wait_for
from tests.support.traces import TRUTH, capture, chat, comparable, expected, from_file, request, span, usage

JSON = {"content-type": "application/json"}
PROTOBUF = {"content-type": "application/x-protobuf"}


def totals_of(server, project):
    return server.get("/api/totals", params={"project": project}).json()


def send_captures(server):
    """Each to a project of its own, shuffled and repeated, and some of them compressed."""
    chance = random.Random(5)
    requests = []
    for name in TRUTH:
        bodies = capture(name) + chance.sample(capture(name), len(capture(name)) // 2)
        requests += [(name, body) for body in chance.sample(bodies, len(bodies))]
    for number, (name, body) in enumerate(requests):
        headers = JSON | {"x-headwater-project": name} | ({"content-encoding": "gzip"} if number % 2 else {})
        reply = server.post("/v1/traces", content=gzip.compress(body) if number % 2 else body, headers=headers)
        assert (reply.status_code, reply.json()) == (200, {})


def assert_true_totals(server):
    for name in TRUTH:
        events = len(from_file(*capture(name)))
        wait_for(lambda: totals_of(server, name).get("events", 0) >= events, what=name)  # noqa: B023
        found = totals_of(server, name)
        assert (found["events"], comparable(found, expected(name))) == (events, expected(name)), name
        assert bool(found["cost_usd"]) == ("input_tokens" in expected(name))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("home")) as client:
        send_captures(client)
        yield client


def test_opentelemetrys_own_exporter(server):
    headers = {"x-headwater-project": "exporter"}
    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{server.url}/v1/traces", headers=headers, compression=Compression.Gzip)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    turn = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "writer"}
    with tracer.start_as_current_span("turn", attributes=turn):
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat", **usage(12, 3)}).end()
    provider.shutdown()
    found = wait_for(lambda: (found := totals_of(server, "exporter")).get("llm_calls") and found)
    assert (found["llm_calls_by_agent"], found["input_tokens"]) == ({"writer": 1}, 12)


def test_shuffled_and_repeated_captures_give_the_true_totals(server):
    assert_true_totals(server)


@pytest.mark.servers
def test_and_the_same_through_kafka(kafka, tmp_path):
    env = {"HEADWATER_TOPIC_PREFIX": "otlp-captures"}
    with (
        serving(tmp_path, "--kafka", kafka, env=env) as server,
        running([*HEADWATER, "worker", "--kafka", kafka, "--metrics-port", free_port()], env),
    ):
        send_captures(server)
        assert_true_totals(server)


def test_partial_success_in_both_encodings(server):
    body = request(span("fine", 0, 1), chat(0, 1) | {"traceId": "00"})
    partial = server.post("/v1/traces", content=body, headers=JSON).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "1"
    assert "traceId" in partial["errorMessage"]
    reply = server.post("/v1/traces", content=to_protobuf(body), headers=PROTOBUF)
    assert (reply.status_code, reply.headers["content-type"]) == (200, PROTOBUF["content-type"])
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1


def test_an_empty_request_succeeds(server):
    assert server.post("/v1/traces", content=b"{}", headers=JSON).json() == {}
    reply = server.post("/v1/traces", content=b"", headers=PROTOBUF)
    assert (reply.status_code, reply.content) == (200, b"")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, 400, "protobuf"),
        (b"{", JSON, 400, "not JSON"),
        (b'{"resourceLogs": []}', JSON, 400, "resourceSpans"),
        (b"{}", {"content-type": "text/plain;" + "x" * 200}, 415, "Content-Type"),
        (gzip.compress(bytes(65 * 2**20)), PROTOBUF | {"content-encoding": "gzip"}, 413, "limit"),
        (b"\n\0" * 200_000, PROTOBUF, 413, "smaller batches"),
    ],
    ids=["protobuf", "json", "logs", "type", "decompressed", "count"],
)
def test_a_refusal_is_a_status_message(server, body, headers, status, cause):
    reply = server.post("/v1/traces", content=body, headers=headers)
    assert reply.status_code == status
    assert cause in (reply.json()["message"] if headers == JSON else Status.FromString(reply.content).message)


def test_a_pipeline_that_is_away_asks_for_a_retry(store):
    reason = "Kafka cannot be reached. " * 9

    class Away:
        async def spans(self, spans, rejected=()):
            raise Unavailable(reason, retry_after=7)

    client = TestClient(create_app(Services(store, Away()), Access()), "http://127.0.0.1")
    reply = client.post("/v1/traces", content=to_protobuf(request(chat(0, 1))), headers=PROTOBUF)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "7")
    assert Status.FromString(reply.content).message == reason


def test_spans_that_were_not_understood_are_shown(server):
    server.post("/v1/traces?project=odd", content=request(span("mystery", 0, 1), scope="new"), headers=JSON)
    found = wait_for(lambda: (found := server.get("/api/spans?project=odd").json()).get("spans") and found)
    assert (found["not_understood"], found["unknown"]) == (1, [{"scope": "new", "name": "mystery", "spans": 1}])


def test_agui_over_several_requests(server):
    started = 'data: {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}\n\n'
    called = [{"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "search"}, {"type": "RUN_FINISHED"}]
    assert server.post("/v1/ag-ui?project=ui&agent=chat", content=started).json() == {"accepted": 1, "rejected": []}
    assert server.post("/v1/ag-ui?project=ui&agent=chat", json=called).status_code == 202
    assert server.post("/v1/ag-ui?project=ui", content="nope").status_code == 400
    assert wait_for(lambda: (found := totals_of(server, "ui")).get("tool_calls") and found)["runs"] == 1


def test_an_export_imports_to_the_same_totals(server, tmp_path):
    common = {"project": "sdk", "agent": "planner", "ts": 1_800_000_000}
    kinds = [
        {"type": "plan", "tasks": [{"id": "a"}], "colour": "red"},
        {"type": "step", "params": {"temperature": 0.5}, "tools": ["search"], "duration_ms": 5},
        {"type": "llm_call", "model": "gpt-4o", "input_tokens": 10, "output_tokens": 0},
        {"type": "tool_call", "tool": "search", "status": "error"},
        {"type": "handoff", "to_agent": "writer"},
    ]
    events = [common | kind | {"run_id": f"run {number}"} for number in range(120) for kind in kinds]
    events += [common | {"type": "tokens", "count": 1, "run_id": "run 0"}] * 40
    assert server.post("/v1/events", json=events).status_code == 202
    stored = wait_for(lambda: (found := totals_of(server, "sdk")).get("events") == len(events) and found)
    exported = headwater("export", "--project", "sdk", "--url", server.url)
    assert exported.returncode == 0, exported.stderr
    (tmp_path / "runs.jsonl").write_text(exported.stdout)
    imported = json.loads(headwater("analyze", "--json", tmp_path / "runs.jsonl").stdout)["totals"]
    assert imported == stored | {"cost_usd": pytest.approx(stored["cost_usd"])}


def test_an_export_can_be_posted_to_a_viewer(server):
    assert_true_totals(server)
    received = []

    class Viewer(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            received.extend(decode_request(body, self.headers["content-type"])[0])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Viewer) as viewer:
        threading.Thread(target=viewer.serve_forever).start()
        sent = headwater(
            "export", "--project=strands", "--url", server.url, f"--to=http://127.0.0.1:{viewer.server_port}"
        )
        viewer.shutdown()
    assert sent.returncode == 0, sent.stderr
    names = {each.span_id: each.name for each in received}
    parents = [names[each.parent_id] for each in received if each.name.startswith("chat")]
    assert (len(parents), set(parents)) == (10, {f"invoke_agent {name}" for name in ("researcher", "writer", "critic")})
    assert server.get("/api/export?run_id=nothing").status_code == 404
