"""Tell a model call from any other HTTP request."""

import re
from typing import Any

import orjson

from headwater.tracing.exchange import Api, Exchange

_ROUTES: dict[str, Api] = {
    "/completions": "chat",
    "/responses": "responses",
    "/responses/compact": "compaction",
    "/messages": "anthropic",
    ":rawPredict": "anthropic",  # Claude on Vertex AI.
    ":streamRawPredict": "anthropic",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
    "/converse": "converse",
    "/converse-stream": "converse",
    "/invoke": "invoke",
    "/invoke-with-response-stream": "invoke",
    "/embeddings": "embeddings",
    "/embed": "embeddings",
    ":embedContent": "embeddings",
    ":batchEmbedContents": "embeddings",
    ":predict": "embeddings",
}
_ENDINGS = tuple(_ROUTES)
_STREAMS = (":streamGenerateContent", "-stream")
_MODEL_IN_PATH = re.compile(r"/model/(.+)/[\w-]+$|/(?:models|endpoints|tunedModels)/([^/]+):\w+$|/deployments/([^/]+)/")
_RETRIEVAL = re.compile(r"/responses/resp_[\w=-]+(/cancel)?$")


def is_candidate(method: str, path: str) -> bool:
    """A quick test, before a request's body is looked at."""
    return (method == "POST" and path.rstrip("/").endswith(_ENDINGS)) or "/responses/resp_" in path


def recognise(request: Any) -> Exchange | None:
    """The exchange that this request begins, or None if it is no model call. Never reads a streamed upload."""
    path = request.url.path.rstrip("/")
    if not is_candidate(request.method, path):
        return None
    if found := _RETRIEVAL.search(path):
        is_read = request.method == ("POST" if found[1] else "GET")
        return Exchange("responses", {}, request, is_retrieval=True) if is_read else None
    api = next((api for ending, api in _ROUTES.items() if path.endswith(ending)), None)
    try:
        body = orjson.loads(request.content)
    except (RuntimeError, ValueError):  # httpx raises a RuntimeError for a body that it has not read.
        return None
    named = _MODEL_IN_PATH.search(path)
    model = named and next(filter(None, named.groups()))
    if api is None or not isinstance(body, dict) or not _asks_a_model(api, path, body, model):
        return None
    if api == "invoke" and "embed" in str(model):
        api = "embeddings"
    streamed = body.get("stream") is True or path.endswith(_STREAMS)
    return Exchange(api, body, request, model=body.get("model") or model, streamed=streamed)


def _asks_a_model(api: Api, path: str, body: dict[str, Any], model: str | None) -> bool:
    """Plenty of other services have a `/messages` or a `/responses`."""
    if api == "anthropic":
        return "messages" in body and ("model" in body or "anthropic_version" in body)
    if api in ("responses", "compaction"):
        return "model" in body or (isinstance(body.get("prompt"), dict) and "id" in body["prompt"])
    if api == "chat":
        return "messages" in body if path.endswith("/chat/completions") else "model" in body and "prompt" in body
    if api == "embeddings":
        if path.endswith(":predict"):
            return "embed" in str(model)
        return bool(model) or ("model" in body and ("input" in body or "texts" in body))
    return "contents" in body if api == "gemini" else model is not None and "/model/" in path
