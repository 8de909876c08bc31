"""Tell a model call from any other HTTP request."""

from typing import Any

import orjson

from headwater.tracing.exchange import Api, Exchange

_API_BY_PATH: dict[str, Api] = {
    "/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    ":rawPredict": "anthropic",  # Claude on Vertex AI.
    ":streamRawPredict": "anthropic",
}


def recognise(request: Any) -> Exchange | None:
    """The exchange that this request begins, or None if it is no model call. Never reads a streamed upload."""
    if request.method != "POST":
        return None
    path = request.url.path.rstrip("/")
    api = next((api for ending, api in _API_BY_PATH.items() if path.endswith(ending)), None)
    if api is None:
        return None
    try:
        body = orjson.loads(request.content)
    except (RuntimeError, ValueError):  # httpx raises a RuntimeError for a body that it has not read.
        return None
    return Exchange(api, body, request) if isinstance(body, dict) and _asks_a_model(api, path, body) else None


def _asks_a_model(api: Api, path: str, body: dict[str, Any]) -> bool:
    """Plenty of other services have a `/messages` or a `/responses`."""
    if api == "anthropic":
        return "messages" in body and ("model" in body or "anthropic_version" in body)
    if api == "responses":
        return "model" in body or (isinstance(body.get("prompt"), dict) and "id" in body["prompt"])
    return "messages" in body if path.endswith("/chat/completions") else "model" in body and "prompt" in body
