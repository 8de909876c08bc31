"""OTLP over gRPC, which needs the `grpc` extra.

Each call is passed to the HTTP route in this process, so the token, the limits and the replies are the same.
"""

from collections.abc import AsyncIterator
from functools import partial

import grpc
import httpx
from google.rpc.status_pb2 import Status
from starlette.types import ASGIApp

_ROUTES = {
    "opentelemetry.proto.collector.trace.v1.TraceService": "/v1/traces",
    "opentelemetry.proto.collector.logs.v1.LogsService": "/v1/logs",
}
_PASSED_ON = ("authorization", "x-headwater-project")
_PROTOBUF = "application/x-protobuf"
# Exporters try again after UNAVAILABLE, and after none of the others.
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.UNAVAILABLE,
    503: grpc.StatusCode.UNAVAILABLE,
}


async def serve_grpc(app: ASGIApp, host: str, port: int, max_bytes: int) -> None:
    """Until cancelled. Raises OSError if the port cannot be had."""
    # By default gRPC would share a port with a Collector that is there already, and take half of its spans.
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", max_bytes), ("grpc.so_reuseport", 0)])
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
    for service, route in _ROUTES.items():
        # As a stream, so that a message is read only once its token has been accepted.
        export: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(
            partial(_export, client, route)
        )
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": export})])
    try:
        server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError:
        raise OSError(f"cannot listen for gRPC on {host}:{port}") from None
    await server.start()
    try:
        await server.wait_for_termination()
    finally:
        await server.stop(None)


async def _export(
    client: httpx.AsyncClient,
    route: str,
    messages: AsyncIterator[bytes],
    context: "grpc.aio.ServicerContext[bytes, bytes]",
) -> bytes:
    headers = {key: str(value) for key, value in context.invocation_metadata() or () if key in _PASSED_ON}
    reply = await client.post(route, content=messages, headers={"content-type": _PROTOBUF, **headers})
    if reply.is_error:
        in_protobuf = reply.headers.get("content-type") == _PROTOBUF
        message = Status.FromString(reply.content).message if in_protobuf else reply.json()["error"]
        await context.abort(_CODES.get(reply.status_code, grpc.StatusCode.INTERNAL), message)
    return reply.content
