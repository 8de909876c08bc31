import json
import random

import msgspec
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from headwater_pipeline.ingest.otlp import decode_request, is_otlp, read_spans
from headwater_pipeline.ingest.otlp.export import to_protobuf
from headwater_schemas.decoding import decode_event
from headwater_schemas.encoding import encode_event
from headwater_schemas.span import Span
from tests.support.traces import TRUTH, Live, capture, chat, decoded, mutate, request, tool

JSON, PROTOBUF = "application/json", "application/x-protobuf"


def test_every_encoding_gives_the_same_spans():
    body = capture("strands")[0]
    binary = to_protobuf(body)
    printed = MessageToJson(TracesData.FromString(binary), preserving_proto_field_name=True).encode()
    assert decode_request(binary, PROTOBUF) == (decoded(body), [])
    assert decoded(printed) == decoded(body.decode().encode("utf-16")) == decoded(body)


@pytest.mark.parametrize("codec", [msgspec.json, msgspec.msgpack])
def test_spans_survive_the_broker(codec):
    spans = [span for body in capture("autogen") for span in decoded(body)]
    assert codec.decode(codec.encode(spans), type=list[Span]) == spans


def test_a_file_may_be_lines_or_indented_and_a_broken_line_costs_only_itself():
    one, two = capture("pydantic-ai")[:2]
    indented = json.dumps(json.loads(one), indent=2).encode()
    assert is_otlp(one) and is_otlp(indented) and is_otlp(b"[" + one + b"]")
    assert not is_otlp(b'{"ts": 1, "agent": "a", "detail": "{\\"resourceSpans\\": []}"}')
    assert list(read_spans(indented.splitlines(keepends=True))) == [(decoded(one), [])]
    results = list(read_spans([one + b"\n\n", two[:99] + b"\n" + two]))
    assert [span for spans, _ in results for span in spans] == decoded(one) + decoded(two)
    assert [(each.line, each.reason[:8]) for _, bad in results for each in bad] == [(3, "not JSON")]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"traceId": "0" * 32}, "traceId"),
        ({"spanId": "xyz"}, "spanId"),
        ({"endTimeUnixNano": "1800000000"}, "nanoseconds"),
        ({"attributes": 7}, "wrong type"),
    ],
)
def test_a_bad_span_is_set_aside_with_its_cause(change, reason):
    spans, (bad,) = decode_request(request(chat(0, 1), chat(0, 1) | change), JSON)
    assert len(spans) == 1
    assert reason in bad.reason


def test_half_a_surrogate_pair_does_not_cost_the_request():
    assert decoded(request(tool("cut \ud83d", 0, 1)))[0].tool == "cut ?"


def test_huge_content_leaves_a_small_span():
    big = "x" * 10**6
    (span,) = decoded(request(tool(big, 0, 1, None, {"input.value": big, "gen_ai.agent.name": big}, error=big)))
    assert len(msgspec.json.encode(span)) < 4096


def test_deep_nesting_is_refused():
    assert decode_request(b'{"resourceSpans":' + b"[" * 10**5, JSON)[1]


def field(number, content):
    size, prefix = len(content), bytearray([number << 3 | 2])
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + content


def test_millions_of_empty_things_are_refused():
    crowded = [field(2, b"") * 10**7, field(2, field(13, b"") * 2 * 10**6) * 5]
    bodies = [(field(1, field(2, spans)), PROTOBUF) for spans in crowded] + [(b"[" + b"{}," * 10**7 + b"{}]", JSON)]
    for body, encoding in bodies:
        spans, (bad,) = decode_request(body, encoding)
        assert (spans, "smaller batches" in bad.reason) == ([], True)


@pytest.mark.parametrize("name", TRUTH)
def test_damaged_requests_never_raise_and_give_only_valid_events(name):
    chance = random.Random(name)
    for _ in range(3):
        stage = Live()
        for body in capture(name):
            damaged = json.loads(body)
            mutate(damaged, chance)
            spans, _ = decode_request(json.dumps(damaged).encode(), JSON)
            spans = msgspec.msgpack.decode(msgspec.msgpack.encode(spans), type=list[Span])
            stage.processor.process([msgspec.structs.replace(span, arrived=stage.now) for span in spans])
            stage.wait(1, step=1)
        for event in stage.wait(60, step=5).wait(8 * 86400, step=86400).events():
            assert decode_event(encode_event(event)).event_id == event.event_id


def test_damaged_protobuf_never_raises():
    chance, binary = random.Random(0), to_protobuf(capture("strands")[0])
    outcomes = set()
    for _ in range(500):
        damaged = bytearray(binary)
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.randrange(128)
        spans, bad = decode_request(bytes(damaged), PROTOBUF)
        outcomes.add((bool(spans), bool(bad)))
    assert outcomes >= {(True, False), (False, True)}
