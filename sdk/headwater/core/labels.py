"""Labels that say whose work a run is, and the names that applications and other tools give them."""

import functools
import hashlib
import hmac
import os
import sys
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from headwater.core.safety import text_of

# For each label, the keys that stand for it in metadata and baggage, the first of them best.
_KEYS = {
    "service": "service service_name service.name",
    "environment": "environment deployment.environment.name deployment.environment env",
    "session_id": "session_id session.id sessionId conversation_id gen_ai.conversation.id conversationId "
    "langfuse_session_id thread_id",
    "user_id": "user_id user.id userId enduser.id langfuse_user_id trace_user_id langgraph_auth_user_id user",
    "tenant": "tenant tenant_id tenant.id tenantId organization_id org_id",
    "app_run_id": "app_run_id",
}
RUN_LABELS = tuple(_KEYS)
_LABEL_BY_KEY = {key: label for label, keys in _KEYS.items() for key in keys.split()}
_ID_KEYS = [key for key in _LABEL_BY_KEY if key.lower().endswith("id") or key == "tenant"]
_VARIABLES = {
    "service": ("OTEL_SERVICE_NAME", "DD_SERVICE", "K_SERVICE", "AWS_LAMBDA_FUNCTION_NAME"),
    "environment": ("DD_ENV", "SENTRY_ENVIRONMENT"),
}


def labels_in(*sources: object) -> dict[str, str]:
    """The labels in each source that is a mapping. An earlier one wins, and only a plain id counts as a value."""
    found: dict[str, str] = {}
    for source in sources:
        if isinstance(source, Mapping) and not _LABEL_BY_KEY.keys().isdisjoint(source):
            for key, label in _LABEL_BY_KEY.items():
                value = source.get(key)
                if isinstance(value, str | int | UUID) and not isinstance(value, bool) and value != "":
                    found.setdefault(label, text_of(value))
    return found


def ids_in(data: object) -> dict[str, str]:
    """The same for an application's own data, in which a `user` or a `service` may be the subject of a prompt."""
    fields = data if isinstance(data, Mapping) else getattr(data, "__dict__", {})
    return labels_in({key: fields[key] for key in _ID_KEYS if key in fields})


def labels_of_process() -> dict[str, str]:
    """From the variables of OpenTelemetry, other monitors, and hosting platforms."""
    pairs = (pair.partition("=") for pair in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
    resource = {key.strip(): unquote(value.strip()) for key, _, value in pairs}
    others = [{label: os.environ.get(name)} for label, names in _VARIABLES.items() for name in names]
    return labels_in(others[0], resource, *others[1:])


def labels_in_baggage() -> dict[str, str]:
    baggage: Any = sys.modules.get("opentelemetry.baggage")
    return labels_in(baggage.get_all()) if hasattr(baggage, "get_all") else {}


@functools.lru_cache(maxsize=1024)
def hashed(user_id: str, key: str) -> str:
    """HMAC-SHA-256, or SHA-256 if the key is empty."""
    data = user_id.encode()
    return hmac.new(key.encode(), data, "sha256").hexdigest() if key else hashlib.sha256(data).hexdigest()
