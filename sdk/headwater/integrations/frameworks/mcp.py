"""MCP's client. Frameworks pass a result with `isError` on to the model as text, and the call looks like a success."""

import re
from types import ModuleType
from typing import Any

from headwater.core.position import current
from headwater.integrations.frameworks.common.patching import Watch, watch_methods
from headwater.tracing import tool_results
from headwater.tracing.spans import ToolCall


def hook(module: ModuleType) -> None:
    watch_methods(module.ClientSession, "call_tool", _begin_call)


def _begin_call(_session: Any, /, name: str, *_: Any, **__: Any) -> Watch | None:
    call = current()
    # Frameworks put the server's name in front, and replace characters. A tool of another name may recover.
    if not isinstance(call, ToolCall) or _letters(name) not in _letters(call.name):
        return None

    def ended(result: Any, error: BaseException | None) -> None:
        if error is None:
            call.inner_verdict = tool_results.verdict(result)

    return Watch(ended=ended)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
