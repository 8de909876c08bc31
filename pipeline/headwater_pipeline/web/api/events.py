"""Events in."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.ingest.inputs import decode_spans
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import services
from headwater_schemas.decoding import TOO_MANY_VALUES, decode_payload


async def post_events(request: Request) -> Json:
    events, bad = decode_payload(await read_body(request))
    if bad and bad[0].reason == TOO_MANY_VALUES:
        raise HTTPException(413, TOO_MANY_VALUES)
    if events or bad:
        await services(request).ingest.events(events, bad)
    reply = {"accepted": len(events), "rejected": [{"line": each.line, "reason": each.reason} for each in bad]}
    if events:
        return Json(reply, 202)
    return Json(reply | {"error": f"no valid event: {bad[0].reason}" if bad else "the body is empty"}, 400)


async def post_spans(request: Request) -> Json:
    """For `headwater send`, which has read the OTLP itself."""
    spans, bad = decode_spans(await read_body(request))
    await services(request).ingest.spans(spans, bad)
    return Json({"accepted": len(spans)}, 202)


routes = [Route("/v1/events", post_events, methods=["POST"]), Route("/api/spans", post_spans, methods=["POST"])]
