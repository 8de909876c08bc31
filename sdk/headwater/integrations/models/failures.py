"""The fields of a model call that failed."""

from typing import Any

from headwater.delivery import client
from headwater.error_classes import classify
from headwater.integrations.models.apis.messages import items
from headwater.tracing.outcomes import outcome, safe_detail

_CONNECTION_ERRORS = {
    "TransportError",
    "ConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "HTTPClientError",
    "ProtocolError",
}


def provider_failure(status: int, error: Any) -> dict[str, Any]:
    """For an error status, or an error inside a stream. The message can quote the prompt, so it counts as content."""
    parts = error if isinstance(error, dict) else {"message": error}
    code, kind, message = (str(parts.get(key) or "") for key in ("code", "type", "message"))
    # Google's code is the status again, and only its details say whether a limit is for the minute or the day.
    name = parts["status"] if isinstance(parts.get("status"), str) else code or kind
    quotas = [each.get("quotaId") for detail in items(parts.get("details")) for each in items(detail.get("violations"))]
    detail = f"HTTP {status} {name} {message if client.settings().content else ''}"
    return {
        "status": "error",
        "error_class": classify(status, f"{code} {kind} {name} {quotas} {message}") or "server_error",
        "detail": safe_detail(" ".join(detail.split())),
    }


def transport_failure(error: BaseException) -> dict[str, Any]:
    fields = outcome(error)
    ancestry = {kind.__name__ for kind in type(error).__mro__}
    if ancestry & {"TimeoutException", "TimeoutError", "ReadTimeoutError", "ConnectTimeoutError"}:
        fields["error_class"] = "timeout"
    elif ancestry & _CONNECTION_ERRORS:
        fields["error_class"] = "connection"
    elif "ClientResponseError" in ancestry:  # aiohttp's `raise_for_status`.
        return provider_failure(getattr(error, "status", 0), None)
    return fields
