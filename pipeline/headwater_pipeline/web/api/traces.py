"""OTLP/HTTP in, with the replies that its specification asks for, and counts of what was understood."""

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.ingest.interface import Unavailable
from headwater_pipeline.ingest.otlp import MalformedRequest, parse_request
from headwater_pipeline.ingest.otlp.wire.raw import Signal
from headwater_pipeline.queries.spans import span_counts
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.labels import label
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import services
from headwater_schemas.decoding import BadInput

# What the specification recommends, before and after decompression. `app.state.otlp_max_bytes` replaces it.
DEFAULT_MAX_BYTES = 64 * 1024 * 1024
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
# A larger body is decoded off the event loop, so that probes and pages still answer.
_INLINE_BYTES = 2 * 1024 * 1024
_REASONS_SHOWN = 5


async def post_traces(request: Request) -> Response:
    return await _post(request, "traces")


async def post_logs(request: Request) -> Response:
    return await _post(request, "logs")


async def _post(request: Request, signal: Signal) -> Response:
    given = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    encoding = _JSON if given == _JSON else _PROTOBUF
    try:
        if given not in (_JSON, _PROTOBUF, "application/protobuf"):
            raise HTTPException(415, f"Content-Type must be {_PROTOBUF} or {_JSON}, not {given!r:.60}")
        return _reply(await _accept(request, encoding, signal), encoding)
    except HTTPException as error:
        return _failure(error.status_code, error.detail, encoding)
    except Unavailable as error:
        response = _failure(error.status, str(error), encoding)
        response.headers["Retry-After"] = str(error.retry_after)
        return response


async def _accept(request: Request, encoding: str, signal: Signal) -> Message:
    limit = getattr(request.app.state, "otlp_max_bytes", DEFAULT_MAX_BYTES)
    project, body, ingest = label(request, "project"), await read_body(request, limit, limit), services(request).ingest
    try:
        if len(body) <= _INLINE_BYTES:
            spans, bad = parse_request(body, encoding, project, signal)
        else:
            spans, bad = await run_in_threadpool(parse_request, body, encoding, project, signal)
    except MalformedRequest as error:
        await ingest.spans([], [BadInput(1, str(error), body)])
        raise HTTPException(error.status, str(error)) from None
    if spans or bad:
        await ingest.spans(spans, bad)
    reasons = "; ".join(each.reason for each in bad[:_REASONS_SHOWN])
    if signal == "logs":
        of_logs = ExportLogsPartialSuccess(rejected_log_records=len(bad), error_message=reasons)
        return ExportLogsServiceResponse(partial_success=of_logs if bad else None)
    of_spans = ExportTracePartialSuccess(rejected_spans=len(bad), error_message=reasons)
    return ExportTraceServiceResponse(partial_success=of_spans if bad else None)


def _reply(message: Message, encoding: str) -> Response:
    body = MessageToJson(message, indent=None).encode() if encoding == _JSON else message.SerializeToString()
    return Response(body, media_type=encoding)


def _failure(status: int, message: str, encoding: str) -> Response:
    """A google.rpc.Status. Its one field that OTLP uses is written by hand, to spare a dependency."""
    if encoding == _JSON:
        return Json({"message": message}, status)
    text = message[:2000].encode(errors="replace")
    length = [len(text)] if len(text) < 0x80 else [len(text) & 0x7F | 0x80, len(text) >> 7]
    return Response(bytes([2 << 3 | 2, *length]) + text, status, media_type=encoding)


def get_span_counts(request: Request) -> Json:
    asked = request.query_params
    return Json(span_counts(services(request).store, asked.get("project"), asked.get("range", "24h")))


routes = [
    Route("/v1/traces", post_traces, methods=["POST"]),
    Route("/v1/logs", post_logs, methods=["POST"]),
    Route("/api/spans", get_span_counts),
]
