"""AG-UI events in."""

import time
from itertools import islice

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from headwater_pipeline.ingest.agui.bodies import split_body
from headwater_pipeline.ingest.agui.translator import Sender, Translator
from headwater_pipeline.web.bodies import read_body
from headwater_pipeline.web.labels import label
from headwater_pipeline.web.replies import Json
from headwater_pipeline.web.services import services
from headwater_schemas.decoding import TOO_MANY_VALUES
from headwater_schemas.event import LABELS
from headwater_schemas.limits import MAX_PAYLOAD_VALUES


async def post_agui(request: Request) -> Json:
    sender = Sender(
        project=label(request, "project") or Sender.project,
        agent=label(request, "agent") or Sender.agent,
        run_id=label(request, "run_id"),
        labels={name: value for name in LABELS if (value := label(request, name))},
    )
    values = list(islice(split_body(await read_body(request)), MAX_PAYLOAD_VALUES + 1))
    if len(values) > MAX_PAYLOAD_VALUES:
        raise HTTPException(413, TOO_MANY_VALUES)
    translator = _translator(request)
    result = translator.translate(values, sender, time.time())
    if result.events or result.bad:
        await services(request).ingest.events(result.events, result.bad)
    translator.commit(result)
    reply = {"accepted": result.accepted, "rejected": [{"line": bad.line, "reason": bad.reason} for bad in result.bad]}
    if result.accepted:
        return Json(reply, 202)
    return Json(
        reply | {"error": f"no valid event: {result.bad[0].reason}" if result.bad else "the body is empty"}, 400
    )


def _translator(request: Request) -> Translator:
    state = request.app.state
    if not hasattr(state, "agui"):
        state.agui = Translator()
    found: Translator = state.agui
    return found


routes = [Route("/v1/ag-ui", post_agui, methods=["POST"])]
