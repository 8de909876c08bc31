"""Sort a model call's failures into classes that mean the same for every provider."""

from typing import Any

from headwater import client
from headwater.errors import outcome, safe_detail

_CLASS_BY_STATUS = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "not_found",
    408: "timeout",
    413: "context_length",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}
# Looked for in the error's code, type and message. These say more than the status that they come with.
_CLASS_BY_PHRASE = {
    "insufficient_quota": "quota",
    "credit balance": "quota",
    "rate_limit": "rate_limit",
    "context_length": "context_length",
    "context length": "context_length",
    "context window": "context_length",
    "context size": "context_length",
    "prompt is too long": "context_length",
    "content_filter": "content_filter",
    "content_policy": "content_filter",
    "overloaded": "overloaded",
}


def provider_failure(status: int, error: Any) -> dict[str, Any]:
    """For an error status, or an error inside a stream. The message can quote the prompt, so it counts as content."""
    parts = error if isinstance(error, dict) else {"message": error}
    code, kind, message = (str(parts.get(key) or "") for key in ("code", "type", "message"))
    text = f"{code} {kind} {message}".lower()
    by_status = _CLASS_BY_STATUS.get(status, "bad_request" if 400 <= status < 500 else "server_error")
    detail = f"HTTP {status} {code or kind} {message if client.settings().content else ''}"
    return {
        "status": "error",
        "error_class": next((name for phrase, name in _CLASS_BY_PHRASE.items() if phrase in text), by_status),
        "detail": safe_detail(" ".join(detail.split())),
    }


def transport_failure(error: BaseException) -> dict[str, Any]:
    fields = outcome(error)
    ancestry = {kind.__name__ for kind in type(error).__mro__}
    if ancestry & {"TimeoutException", "TimeoutError"}:
        fields["error_class"] = "timeout"
    elif ancestry & {"TransportError", "ConnectionError"}:
        fields["error_class"] = "connection"
    return fields
