"""The fields of a model call that failed."""

from typing import Any

from headwater.delivery import client
from headwater.error_classes import classify
from headwater.tracing.outcomes import outcome, safe_detail


def provider_failure(status: int, error: Any) -> dict[str, Any]:
    """For an error status, or an error inside a stream. The message can quote the prompt, so it counts as content."""
    parts = error if isinstance(error, dict) else {"message": error}
    code, kind, message = (str(parts.get(key) or "") for key in ("code", "type", "message"))
    detail = f"HTTP {status} {code or kind} {message if client.settings().content else ''}"
    return {
        "status": "error",
        "error_class": classify(status, f"{code} {kind} {message}") or "server_error",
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
