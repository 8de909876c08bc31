"""Whether a span failed, as opposed to raising an exception that only moves control."""

import re

from headwater_pipeline.ingest.otlp.raw import RawSpan, text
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
# The classes that no retry can mend, by what exception types and HTTP statuses call them.
_ERROR_CLASSES = (
    ("auth", re.compile(r"Authentication|PermissionDenied|Unauthorized|^40[13]$")),
    ("quota", re.compile(r"RateLimit|Quota|ResourceExhausted|Throttl|^429$")),
    ("input", re.compile(r"BadRequest|UnprocessableEntity|ContextWindow|^4(00|13|22)$")),
)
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
        span.error_class = next(
            (name for name, words in _ERROR_CLASSES if words.search(error_type)), error_type or None
        )
        message = raw.message or text(exception, "exception.message") or ""
        message = message[:1024].partition("Traceback (most recent call last)")[0]
        span.detail = _CREDENTIAL.sub("***", message).strip()[:256] or None
