"""Where a span ran and for whom: from the conventions, from baggage copied to spans, and from frameworks' metadata."""

from headwater_pipeline.ingest.otlp.wire.raw import Attributes, as_object, text

# The first that is there wins.
_NAMES = {
    "environment": "deployment.environment.name deployment.environment langfuse.environment environment",
    "session_id": "session_id session.id sessionId langfuse.session.id langfuse_session_id mlflow.trace.session "
    "spring.ai.chat.client.conversation.id conversation_id conversation.id conversationId",
    "user_id": "user_id user.id userId enduser.id langfuse.user.id langfuse_user_id mlflow.trace.user "
    "litellm.end_user.id user_api_key_end_user_id enduser.pseudo.id user.hash llm.user",
    "tenant": "tenant tenant.id tenant_id tenantId organization.id organization_id org.id org_id",
    "app_run_id": "app_run_id run_id runId gen_ai.agent.call.id gcp.vertex.agent.invocation_id",
}
_PREFIXES = (
    "headwater.", "", "baggage.", "app.", "metadata.", "traceloop.association.properties.", "langsmith.metadata.",
    "ai.telemetry.metadata.", "ai.settings.context.",
)  # fmt: skip
_RANKED = [(prefix + name, label) for prefix in _PREFIXES for label, names in _NAMES.items() for name in names.split()]
# `headwater.run_id` is the run's own id, and needs no second name.
_LABELS = {key: (rank, label) for rank, (key, label) in enumerate(_RANKED) if key != "headwater.run_id"}
_KEYS = frozenset(_LABELS)


def read_labels(attributes: Attributes) -> dict[str, str]:
    keys = _KEYS.intersection(attributes)
    if not keys:
        return {}
    worst_first = sorted(keys, key=_LABELS.__getitem__, reverse=True)
    return {_LABELS[key][1]: value for key in worst_first if (value := text(attributes, key))}


def user_of_request(request: Attributes) -> str | None:
    """OpenAI's and Anthropic's fields for the end user."""
    return text(request, "safety_identifier", "user") or text(as_object(request.get("metadata")), "user_id")
