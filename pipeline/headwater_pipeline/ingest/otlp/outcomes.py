"""Whether a span failed, as opposed to raising an exception that only moves control."""

import re

from headwater.error_classes import classify
from headwater_pipeline.ingest.otlp.wire.raw import RawSpan, count, text
from headwater_schemas.span import Span

_PAUSES = frozenset(
    {
        "GraphInterrupt",
        "NodeInterrupt",
        "Interrupt",
        "InterruptException",
        "ApprovalRequired",
        "CallDeferred",
        "HumanFeedbackPending",
    }
)
_JUMPS = frozenset({"ParentCommand", "GraphBubbleUp", "Command", "GeneratorExit", "WorkflowDone"})
_LEADING_TYPE = re.compile(r"\(?([A-Z]\w{2,80})[(:]")
# No retry mends this, so a liveness rule on a tool alerts at once.
_REFUSED_CREDENTIAL = re.compile(r"Authentication|PermissionDenied|Unauthorized|^40[13]$")
# Providers quote a refused key, and clients the URL that they called.
_CREDENTIAL = re.compile(r"sk-[\w*-]{8,}|Bearer \S+|(?<=//)[^/@\s]+(?=@)|(?:key|token)=[^&\s]+")


def read_outcome(span: Span, raw: RawSpan) -> None:
    if not raw.failed and not raw.events:
        return
    exception = next((attributes for name, attributes in reversed(raw.events) if name == "exception"), {})
    written = text(raw.attributes, "error.type") or text(exception, "exception.type")
    if written is None and (found := _LEADING_TYPE.match(raw.message)):
        written = found[1]
    error_type = (written or "").rpartition(".")[2]
    span.paused = error_type in _PAUSES
    if raw.failed and not span.paused and error_type not in _JUMPS:
        span.failed = True
        message = raw.message or text(exception, "exception.message") or ""
        span.error_class, span.detail = error_type or None, safe_detail(message)
        if span.kind in ("llm", "usage"):
            status = count(raw.attributes, "http.response.status_code", "http.status_code", "error.code")
            said = f"{error_type} {message} {exception.get('exception.message') or ''}"
            span.error_class = classify(status, said) or span.error_class
        elif span.kind == "tool" and _REFUSED_CREDENTIAL.search(error_type):
            span.error_class = "auth"


def safe_detail(message: str) -> str | None:
    message = message[:1024].partition("Traceback (most recent call last)")[0]
    return _CREDENTIAL.sub("***", message).strip()[:256] or None
