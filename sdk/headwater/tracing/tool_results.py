"""What a tool's result says about how the call went."""

from typing import Any

from headwater import flags
from headwater.core.safety import harmless
from headwater.delivery import client
from headwater.tracing.outcomes import safe_detail


@harmless
def verdict(result: Any) -> dict[str, Any]:
    """The fields of a failure that the result states, as MCP's `isError` does, or else its `flags`."""
    kind = type(result)
    if kind.__name__ in ("CallToolResult", "ToolMessage") and hasattr(kind, "model_dump"):
        result = result.model_dump(by_alias=True)
    if (message := flags.stated_failure(result)) is None:
        return {"flags": flags.result_flags(result)}
    # Unlike an exception's message, this is the result itself.
    detail = safe_detail(message) if client.settings().content else None
    return {"status": "error", "error_class": "ToolError", "detail": detail}
