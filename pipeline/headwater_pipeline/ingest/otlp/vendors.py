"""Products with attribute names of their own, rewritten to those of the GenAI and OpenInference conventions."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from headwater_pipeline.ingest.otlp.wire.raw import (
    Attributes,
    RawSpan,
    amount,
    as_list,
    as_object,
    json_or_text,
    parsed,
    text,
)

# Not a convention: where a rewrite leaves an object of token counts.
USAGE_OBJECT = "headwater.usage"

_MLFLOW = {
    "mlflow.spanInputs": "input.value",
    "mlflow.spanOutputs": "output.value",
    "mlflow.llm.model": "gen_ai.request.model",
    "mlflow.llm.provider": "gen_ai.provider.name",
    "mlflow.chat.tools": "gen_ai.tool.definitions",
    "mlflow.chat.tokenUsage": USAGE_OBJECT,
    "invocation_params": "llm.invocation_parameters",
}
_LANGFUSE = {
    "langfuse.observation.input": "input.value",
    "langfuse.observation.output": "output.value",
    "langfuse.observation.model.parameters": "llm.invocation_parameters",
    "langfuse.observation.metadata": "metadata",
    "langfuse.observation.prompt.version": "llm.prompt_template.version",
    "langfuse.observation.usage_details": USAGE_OBJECT,
}
_LANGFUSE_METADATA = ("langfuse.trace.metadata.", "langfuse.observation.metadata.")
_SPRING = {
    "spring.ai.tool.definition.name": "gen_ai.tool.name",
    "spring.ai.tool.call.arguments": "gen_ai.tool.call.arguments",
    "spring.ai.tool.call.result": "gen_ai.tool.call.result",
    "spring.ai.chat.client.tool.names": "gen_ai.agent.tools",
}
_SPRING_OPERATIONS = {"tool_call": "execute_tool", "chat_client": "invoke_agent"}
_CLAUDE_CODE = {
    "tool_name": "gen_ai.tool.name",
    "tool_input": "gen_ai.tool.call.arguments",
    "full_command": "gen_ai.tool.call.arguments",
    "request_id": "gen_ai.response.id",
    "stop_reason": "gen_ai.response.finish_reasons",
    "cost_usd": "gen_ai.usage.cost",
    "status_code": "http.response.status_code",
    "error_class": "error.type",
}
# Its spans, then its log events.
_CLAUDE_CODE_OPERATIONS = {
    "interaction": "invoke_agent", "llm_request": "chat", "tool": "execute_tool",
    "api_request": "chat", "api_error": "chat", "tool_result": "execute_tool",
}  # fmt: skip
_CLAUDE_CODE_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
_MARKS = frozenset({"mlflow.spanType", "langfuse.observation.type", "spring.ai.kind", "metadata.usage_object"})
_FLAT_DICTS = re.compile(r"\{[\w\s{}:,.'-]{0,2000}\}")


def conventional(raw: RawSpan) -> RawSpan:
    """The same span, with the conventions' attributes beside its own. One that is there already is kept."""
    attributes = raw.attributes
    if raw.name.startswith("claude_code."):
        return _claude_code(raw)
    if attributes.keys().isdisjoint(_MARKS):
        return raw
    if "mlflow.spanType" in attributes:
        # MLflow writes every value as JSON, names too.
        attributes.update({key: _unquoted(value) for key, value in attributes.items()})
        _copy(attributes, _MLFLOW.items())
        _name_agent(raw, attributes["mlflow.spanType"])
        attributes.setdefault("gen_ai.usage.cost", as_object(attributes.get("mlflow.llm.cost")).get("total_cost"))
    if "langfuse.observation.type" in attributes:
        raw = _langfuse(raw)
    if attributes.get("gen_ai.operation.name") == "framework":
        attributes["gen_ai.operation.name"] = _SPRING_OPERATIONS.get(str(attributes.get("spring.ai.kind")), "chain")
        _copy(attributes, _SPRING.items())
    if "metadata.usage_object" in attributes:
        attributes.setdefault(USAGE_OBJECT, _printed(attributes["metadata.usage_object"]))
    return raw


def _copy(attributes: Attributes, names: Iterable[tuple[str, str]]) -> None:
    for theirs, ours in names:
        if theirs in attributes:
            attributes.setdefault(ours, attributes[theirs])


def _unquoted(value: Any) -> Any:
    return json_or_text(value) if type(value) is str and (value.startswith('"') or value == "null") else value


def _printed(value: Any) -> Any:
    """LiteLLM prints its usage as Python does."""
    if type(value) is str and _FLAT_DICTS.fullmatch(value):
        try:
            return ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None
    return value


def _name_agent(raw: RawSpan, kind: object) -> None:
    """An agent's span has the agent's name, unless it is named after a method or an operation."""
    if str(kind).lower() == "agent" and "." not in raw.name and not raw.name.startswith(("invoke_agent", "agent_run")):
        raw.attributes.setdefault("gen_ai.agent.name", raw.name)


def _langfuse(raw: RawSpan) -> RawSpan:
    attributes = raw.attributes
    _copy(attributes, _LANGFUSE.items())
    _name_agent(raw, attributes["langfuse.observation.type"])
    if metadata := {
        key.removeprefix(prefix): _unquoted(value)
        for prefix in _LANGFUSE_METADATA
        for key, value in attributes.items()
        if key.startswith(prefix)
    }:
        attributes["metadata"] = as_object(attributes.get("metadata")) | metadata
        attributes.setdefault("llm.provider", metadata.get("ls_provider"))
    if costs := as_object(attributes.get("langfuse.observation.cost_details")):
        total = amount(costs, "total") or sum(amount(costs, part) or 0 for part in costs)
        attributes.setdefault("gen_ai.usage.cost", total)
    if attributes["langfuse.observation.type"] == "generation":
        # Its LangChain handler lists the tools on offer as messages at the end of the prompt.
        messages = as_list(attributes.get("input.value"))
        offered: list[Attributes] = []
        while messages and "function" in (tool := as_object(as_object(messages[-1]).get("content"))):
            messages, offered = messages[:-1], [*offered, tool]
        attributes["input.value"] = messages or parsed(attributes.get("input.value"))
        if offered:
            attributes.setdefault("gen_ai.tool.definitions", offered)
    if attributes.get("langfuse.observation.level") == "ERROR" and not raw.failed:
        return raw._replace(failed=True, message=text(attributes, "langfuse.observation.status_message") or "")
    return raw


def _claude_code(raw: RawSpan) -> RawSpan:
    attributes = raw.attributes
    attributes["gen_ai.operation.name"] = _CLAUDE_CODE_OPERATIONS.get(raw.name.removeprefix("claude_code."), "chain")
    _copy(attributes, _CLAUDE_CODE.items())
    if attributes["gen_ai.operation.name"] == "chat":
        attributes.setdefault("gen_ai.system", "anthropic")
        attributes[USAGE_OBJECT] = {name: attributes[name] for name in _CLAUDE_CODE_COUNTS if name in attributes}
        if attributes.get("agent_id"):
            # A subagent's type ends the source, as in `agent.builtin.Explore`. Its id differs on every run.
            source = text(attributes, "query_source", "query_source_safe") or ""
            attributes.setdefault("gen_ai.agent.name", re.split("[.:]", source)[-1] or "subagent")
    if raw.name.endswith("api_error") or attributes.get("success") in (False, "false"):
        return raw._replace(failed=True, message=raw.message or text(attributes, "error") or "")
    return raw
