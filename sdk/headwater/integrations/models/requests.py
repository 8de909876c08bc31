"""What a request says about an agent's configuration: its prompt, tools and parameters."""

import itertools

from headwater.core.labels import labels_in
from headwater.delivery.encoding import short_hash
from headwater.integrations.models.apis.messages import Json, at, instructions_of, items
from headwater.integrations.models.prompt_versions import version_of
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
    "temperature": "generationConfig.temperature inferenceConfig.temperature",
    "top_p": "generationConfig.topP inferenceConfig.topP",
    "top_k": "generationConfig.topK",
    "max_tokens": "generationConfig.maxOutputTokens inferenceConfig.maxTokens",
    "reasoning_effort": "reasoning.effort generationConfig.thinkingConfig.thinking_level "
    "generationConfig.thinkingConfig.thinkingLevel",
    "thinking_budget": "thinking.budget_tokens generationConfig.thinkingConfig.thinking_budget "
    "generationConfig.thinkingConfig.thinkingBudget",
    "effort": "output_config.effort",
}
_FORMATS = (
    "response_format.type",
    "text.format.type",
    "output_config.format.type",
    "generationConfig.responseMimeType",
)
_PROVIDER_BY_DOMAIN = {
    "cohere.com": "cohere",
    "voyageai.com": "voyageai",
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
_PROVIDER_BY_API = {"anthropic": "anthropic", "gemini": "google", "converse": "aws", "invoke": "aws"}
_CONVERSATION = (
    *("system", "instructions", "systemInstruction", "system_instruction", "messages", "contents", "input", "prompt"),
    *("inputText", "texts", "content", "requests", "instances"),
)


def provider_of(exchange: Exchange) -> str:
    """The host's owner if it is a known one, else whose API it speaks."""
    url = exchange.request.url
    if owner := _PROVIDER_BY_DOMAIN.get(".".join(url.host.split(".")[-2:])):
        return owner
    if url.host.startswith("bedrock"):  # Other hosts of AWS are anyone's load balancers and gateways.
        return "aws"
    if exchange.api == "embeddings":
        return "aws" if "/model/" in url.path else "google" if ":" in url.path.rpartition("/")[2] else "openai"
    return _PROVIDER_BY_API.get(exchange.api, "openai")


def conversation_of(body: Json) -> Json:
    """All that the model was given to read, apart from tools."""
    return {name: body[name] for name in _CONVERSATION if name in body}


def labels_of(body: Json) -> dict[str, str]:
    """From the fields that providers and gateways offer for telling users and conversations apart."""
    conversation = body.get("conversation")
    return labels_in(
        *map(body.get, ("metadata", "requestMetadata", "labels")),
        {"user_id": body.get("user") or body.get("safety_identifier"), "session_id": body.get("session_id")},
        {"session_id": at(conversation, "id") or conversation},
    )


def configuration_of(body: Json, agent: str, run_id: str | None) -> Json:
    tools = sorted(_tools(body), key=_tool_name)
    params = {name: body[name] for name in _PARAMS if isinstance(body.get(name), str | int | float)}
    for name, paths in _NESTED_PARAMS.items():
        for path in paths.split():
            if (value := at(body, *path.split("."))) is not None:
                params[name] = value
    prompt = _system_prompt(body)
    return {
        "prompt_version": None if prompt is None else version_of(prompt, agent, run_id),
        "tools": [_tool_name(tool) for tool in tools],
        "tools_hash": short_hash(canonical(tools)) if tools else None,
        "params": params,
    }


def offered_tools(body: Json) -> set[str] | None:
    """The names that the model may call. None if the provider or a gateway can add to them."""
    tools = _tools(body)
    kinds = " ".join(str(tool.get("type")) for tool in tools)
    if _is_held_elsewhere(body) or any(kind in kinds for kind in ("mcp", "tool_search", "namespace", "toolset")):
        return None
    return set(map(_tool_name, tools))


def wants_json(body: Json) -> bool:
    asked = [at(body, *path.split(".")) for path in _FORMATS]
    return any("json" in kind for kind in asked if isinstance(kind, str))


def _is_held_elsewhere(body: Json) -> bool:
    return isinstance(body.get("prompt"), dict) or "cachedContent" in body or "promptVariables" in body


def _tools(body: Json) -> list[Json]:
    given = items(body.get("tools") or body.get("functions") or at(body, "toolConfig", "tools"))
    groups = [tool.get("functionDeclarations") or tool.get("function_declarations") or [tool] for tool in given]
    return [tool for group in groups for tool in items(group) if "cachePoint" not in tool]


def _tool_name(tool: Json) -> str:
    inner = tool.get("function") or tool.get("custom") or tool.get("toolSpec") or tool.get("systemTool") or tool
    return str(at(inner, "name") or tool.get("type") or next(iter(tool), None))


def _text(content: object) -> str:
    return content if isinstance(content, str) else "\n".join(str(part.get("text", "")) for part in items(content))


def _system_prompt(body: Json) -> str | None:
    """None if the provider holds it. System messages later in a conversation vary with it, and are left out."""
    messages = items(body.get("messages") or body.get("input"))
    leading = itertools.takewhile(lambda message: message.get("role") in ("system", "developer"), messages)
    parts = [*instructions_of(body), *(message.get("content") for message in leading)]
    if isinstance(stored := body.get("prompt"), dict):
        parts.append(f"{stored.get('id')}@{stored.get('version')}")
    text = "\n".join(_text(part) for part in parts if part)
    is_held = any(map(body.get, ("previous_response_id", "conversation", "cachedContent")))
    return None if is_held and not text else text
