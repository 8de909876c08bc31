"""What a request says about an agent's configuration: its prompt, tools and parameters."""

import itertools
import re
from typing import Any

from headwater.delivery.encoding import short_hash
from headwater.tracing.content import canonical
from headwater.tracing.exchange import Exchange

_PARAMS = (
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "verbosity",
    "n",
)
_NESTED_PARAMS = {
    "reasoning_effort": ("reasoning", "effort"),
    "thinking_budget": ("thinking", "budget_tokens"),
    "effort": ("output_config", "effort"),
}
_PROVIDER_BY_DOMAIN = {
    "azure.com": "azure",
    "deepseek.com": "deepseek",
    "fireworks.ai": "fireworks",
    "googleapis.com": "google",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "openrouter.ai": "openrouter",
    "together.xyz": "together",
    "x.ai": "x-ai",
}
# Templates put today's date or a request's id in a prompt that nobody has changed.
_VOLATILE = re.compile(
    r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"
    r"|\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
)


def provider_of(exchange: Exchange) -> str:
    """The host's owner if it is a known one, else whose API it speaks."""
    domain = ".".join(exchange.request.url.host.split(".")[-2:])
    return _PROVIDER_BY_DOMAIN.get(domain, "anthropic" if exchange.api == "anthropic" else "openai")


def conversation_of(body: dict[str, Any]) -> Any:
    """All that the model was given to read, apart from tools."""
    return {name: body[name] for name in ("system", "instructions", "messages", "input", "prompt") if name in body}


def configuration_of(body: dict[str, Any]) -> dict[str, Any]:
    tools = sorted((tool for tool in _items(body.get("tools") or body.get("functions"))), key=_tool_name)
    params = {name: body[name] for name in _PARAMS if isinstance(body.get(name), str | int | float)}
    for name, (group, key) in _NESTED_PARAMS.items():
        if isinstance(body.get(group), dict) and body[group].get(key) is not None:
            params[name] = body[group][key]
    return {
        "prompt_version": _prompt_version(body),
        "tools": [_tool_name(tool) for tool in tools],
        "tools_hash": short_hash(canonical(tools)) if tools else None,
        "params": params,
    }


def _items(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _tool_name(tool: dict[str, Any]) -> str:
    inner = tool.get("function") or tool.get("custom") or tool
    return str(inner.get("name") or tool.get("type"))


def _text(content: object) -> str:
    return content if isinstance(content, str) else "\n".join(str(part.get("text", "")) for part in _items(content))


def _prompt_version(body: dict[str, Any]) -> str | None:
    """A hash of the system prompt. System messages later in a conversation vary with it, and are left out."""
    messages = _items(body.get("messages") or body.get("input"))
    leading = itertools.takewhile(lambda message: message.get("role") in ("system", "developer"), messages)
    parts = [body.get("system"), body.get("instructions"), *(message.get("content") for message in leading)]
    if isinstance(stored := body.get("prompt"), dict):
        parts.append(f"{stored.get('id')}@{stored.get('version')}")
    text = "\n".join(_text(part) for part in parts if part)
    if not text and (body.get("previous_response_id") or body.get("conversation")):
        return None  # The provider holds the prompt.
    return short_hash(_VOLATILE.sub("*", text).encode())
