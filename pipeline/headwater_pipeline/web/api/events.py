"""Events in."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.ingest.inputs import decode_spans
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import services
from headwater_pipeline.web.throttle import LARGE_BODY_BYTES
from headwater_schemas.decoding import TOO_MANY_VALUES, decode_payload
from headwater_schemas.limits import MAX_LISTED_REJECTS


async def post_events(request: Request) -> Json:
    body = await read_body(request)
    if len(body) > LARGE_BODY_BYTES:
        # The last large body leaves memory before this one is decoded.
        await services(request).ingest.settle()
    events, bad = decode_payload(body)
    if bad and bad[0].reason == TOO_MANY_VALUES:
        raise HTTPException(413, TOO_MANY_VALUES)
    if events or bad:
        await services(request).ingest.events(events, bad)
    listed = bad[:MAX_LISTED_REJECTS]
    reply = {"accepted": len(events), "rejected": [{"line": each.line, "reason": each.reason} for each in listed]}
    if len(listed) < len(bad):
        reply["rejected_total"] = len(bad)
    if events:
        return Json(reply, 202)
    return Json(reply | {"error": f"no valid event: {bad[0].reason}" if bad else "the body is empty"}, 400)


async def post_spans(request: Request) -> Json:
    """For `headwater send`, which has read the OTLP itself."""
    spans, bad = decode_spans(await read_body(request))
    await services(request).ingest.spans(spans, bad)
    return Json({"accepted": len(spans)}, 202)


routes = [Route("/v1/events", post_events, methods=["POST"]), Route("/api/spans", post_spans, methods=["POST"])]
