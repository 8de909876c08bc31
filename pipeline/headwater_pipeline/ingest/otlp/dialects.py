"""What a span means. Attributes decide, never the instrumentation's name, so that a new one still works."""

import re
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from headwater_pipeline.ingest.otlp.agents import read_agent
from headwater_pipeline.ingest.otlp.evaluations import EVALUATION
from headwater_pipeline.ingest.otlp.labels import read_labels
from headwater_pipeline.ingest.otlp.model_calls import MODEL_KEYS, read_model_call, read_setup
from headwater_pipeline.ingest.otlp.outcomes import read_outcome
from headwater_pipeline.ingest.otlp.tool_calls import read_tool_call
from headwater_pipeline.ingest.otlp.usage import has_usage
from headwater_pipeline.ingest.otlp.wire.raw import EARLIEST_NS, Attributes, RawSpan, as_object, text
from headwater_schemas.event import DEFAULT_PROJECT
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_NAME_LENGTH
from headwater_schemas.span import Span, SpanKind

# Each family's attribute for the kind. The most specific come first, as a span may have several.
_KIND_KEYS = (
    "ai.operationId", "openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type",
    "langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType", "gen_ai.span.kind", "mcp.method.name",
)  # fmt: skip
_KIND_WORDS: dict[SpanKind, str] = {
    "llm": "llm chat chat_model text_completion completion generate_content generation response responses "
    "acompletion atext_completion aresponses anthropic_messages agenerate_content agenerate_content_stream "
    "chat.completions chat.streaming_completions text.completions text.streaming_completions "
    "ai.generatetext.dogenerate ai.streamtext.dostream ai.generateobject.dogenerate ai.streamobject.dostream",
    "usage": "embedding aembedding embeddings ai.embed.doembed ai.embedmany.doembed",
    "tool": "tool execute_tool ai.toolcall tools/call",
    "handoff": "handoff agent_handoff",
    "agent": "agent invoke_agent ai.generatetext ai.streamtext ai.generateobject ai.streamobject",
    "structure": "chain workflow task execute_task invoke_workflow invoke_swarm invoke_graph create_agent goto "
    "execute_event_loop_cycle agent_step retriever retrieval reranker rerank guardrail evaluator prompt parser "
    "ai.embed ai.embedmany span event memory",
}
_KINDS = {word: kind for kind, words in _KIND_WORDS.items() for word in words.split()}
_THREAD_KEYS = (
    "pydantic_ai.root_conversation_id", "session.id", "gen_ai.conversation.id",
    "traceloop.association.properties.thread_id", "gcp.vertex.agent.session_id",
)  # fmt: skip
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REMOTE_PARENT = 0x300
_ATTRIBUTE_LIMIT = 128


class Origin(NamedTuple):
    project: str
    scope: str
    service: str | None
    version: str | None
    task_type: str | None
    labels: dict[str, str]


def read_origin(resource: Attributes, scope: str, project: str | None) -> Origin:
    service = text(resource, "service.name")
    return Origin(
        text(resource, "headwater.project") or project or DEFAULT_PROJECT,
        scope[:MAX_NAME_LENGTH],
        None if service is None or service.startswith("unknown_service") else service,
        text(resource, "headwater.version", "service.version"),
        text(resource, "headwater.task_type"),
        read_labels(resource),
    )


def to_span(raw: RawSpan, origin: Origin) -> Span:
    """The ids and the end time have been checked. Never raises, whatever the attributes hold."""
    attributes = raw.attributes
    end_ns = raw.end_ns or raw.start_ns
    span = Span(
        project=origin.project,
        trace_id=raw.trace_id,
        span_id=raw.span_id,
        parent_id=raw.parent_id if raw.parent_id.strip("0") and raw.parent_id != raw.span_id else None,
        remote_parent=raw.flags & _REMOTE_PARENT == _REMOTE_PARENT,
        started_at=(raw.start_ns if EARLIEST_NS <= raw.start_ns < end_ns else end_ns) // 1000 / 1e6,
        ended_at=end_ns // 1000 / 1e6,
        name=raw.name[:MAX_NAME_LENGTH],
        kind=_kind(attributes),
        scope=origin.scope,
        service=origin.service,
        version=text(attributes, "headwater.version") or origin.version,
        task_type=text(attributes, "headwater.task_type") or origin.task_type,
        run_id=text(attributes, "headwater.run_id"),
        thread=text(attributes, *_THREAD_KEYS),
    )
    if event := _exported_event(attributes):
        span.event, span.kind = event, "structure"
        return span
    if len(raw.links) == 1 and [len(part) for part in raw.links[0]] == [32, 16]:
        span.link = raw.links[0]
    read_outcome(span, raw)
    metadata = as_object(attributes["metadata"]) if "metadata" in attributes else {}
    span.labels = origin.labels | read_labels(metadata) | read_labels(attributes) or None
    read_agent(span, attributes, metadata)
    _read_bus(span, attributes)
    if span.kind == "llm" and "._" in span.name and not has_usage(attributes):
        # LlamaIndex marks its model class's private helpers as calls too.
        span.kind = "structure"
    elif span.kind in ("llm", "usage"):
        read_model_call(span, raw)
    elif span.kind in ("tool", "handoff"):
        read_tool_call(span, raw)
    elif span.kind == "agent" and span.graph_step is None:
        read_setup(span, raw)
    return span


def to_note(raw: RawSpan, origin: Origin) -> Span:
    """What log records say of their parent span."""
    note = to_span(raw, origin)
    note.kind = "note"
    return note


def carried_spans(span: Span, raw: RawSpan) -> list[Span]:
    """An export from Headwater has its instants as events on a span. Each gets a span of its own."""
    if span.failed and raw.name == "claude_code.tool.execution":
        # The tool's own span, which is the parent, never shows a failure.
        return [replace(span, span_id=xxh3_64_hexdigest(span.span_id.encode()), kind="note")]
    return [
        replace(span, span_id=xxh3_64_hexdigest(event.encode()), parent_id=span.span_id, kind="structure", event=event)
        for _, attributes in raw.events
        if (event := _exported_event(attributes))
    ]


def _exported_event(attributes: Attributes) -> str | None:
    event = attributes.get("headwater.event")
    return event if type(event) is str and len(event.encode()) <= MAX_EVENT_BYTES else None


def _kind(attributes: Attributes) -> SpanKind:
    for key in _KIND_KEYS:
        if key in attributes and (kind := _KINDS.get(str(attributes[key]).strip('" ').lower())):
            return kind if kind != "usage" or has_usage(attributes) else "structure"
    if has_usage(attributes) and text(attributes, *MODEL_KEYS):
        # Older releases of Google ADK give a call no kind, and put the next agent's calls beneath it.
        return "llm" if "gcp.vertex.agent.llm_request" in attributes else "usage"
    if text(attributes, "gen_ai.tool.name", "tool.name"):
        return "tool"
    # A long prompt's messages can use up the span's 128 attributes before its kind is written.
    if "llm.input_messages.0.message.role" in attributes and len(attributes) >= _ATTRIBUTE_LIMIT:
        return "llm"
    return "structure" if EVALUATION in attributes else "unknown"


def _read_bus(span: Span, attributes: Attributes) -> None:
    """AutoGen runs a team over a message bus, with a trace for each message and the team's id in every address."""
    if span.kind == "unknown" and (operation := text(attributes, "messaging.operation", "messaging.operation.type")):
        span.kind = "message" if operation == "create" else "structure"
        if found := _UUID.search(text(attributes, "messaging.destination") or ""):
            span.team = found[0]
    elif span.kind == "agent":
        kind, _, team = (text(attributes, "gen_ai.agent.id") or "").rpartition("/")
        if kind.endswith(team) and _UUID.fullmatch(team):
            span.team = team
