"""A tool call's name and hashes, and the handoffs that frameworks dress as tools."""

import re
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from headwater.flags import result_flags, stated_failure
from headwater_pipeline.ingest.otlp.messages import is_withheld, unwrapped
from headwater_pipeline.ingest.otlp.outcomes import safe_detail
from headwater_pipeline.ingest.otlp.wire.raw import Attributes, RawSpan, as_object, first, parsed, text
from headwater_schemas.span import Span

_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "ai.toolCall.args", "ai.toolCall.input", "gcp.vertex.agent.tool_call_args",
    "input.value", "traceloop.entity.input", "tool_arguments",
)  # fmt: skip
_RESULT = (
    "gen_ai.tool.call.result", "ai.toolCall.result", "ai.toolCall.output", "gcp.vertex.agent.tool_response",
    "output.value", "traceloop.entity.output", "tool_response",
)  # fmt: skip
# Instrumentations that print a result as Python does, not as JSON.
_PRINTED_FAILURE = re.compile(r"\b(?:isError|is_error)(?:=|': )True\W*$|tool_call_id=.* status='error'\W*$")
# These tools name the next agent in an argument.
_HANDOFF_TOOL = re.compile(
    r"hand_?off(?:_to_agent)?|transfer_to_agent|(?:delegate.work|ask.question).to.coworker", re.IGNORECASE
)
_TARGET_ARGUMENTS = ("agent_name", "to_agent", "coworker", "agent", "target")
_TARGET_IN_NAME = re.compile(r"(?:\w+-)?(?:transfer|transfer_back|hand_?off|delegate)_to_(.+)", re.IGNORECASE)
_HANDOFF_SPAN = re.compile(r"handoff(?: to (.+))?", re.IGNORECASE)
# Google ADK's summary of parallel calls, and the way that a smolagents agent returns.
_NOT_A_CALL = re.compile(r"\(merged.*|final_answer")


def read_tool_call(span: Span, raw: RawSpan) -> None:
    attributes = raw.attributes
    name = text(attributes, *_NAME)
    span.tool = name or span.name.removeprefix("execute_tool ") or "tool"
    if _NOT_A_CALL.fullmatch(span.tool):
        span.kind, span.tool = "structure", None
        return
    arguments, message = _arguments(raw), _result(raw)
    result = message.get("content") if type(message) is dict and "tool_call_id" in message else message
    if not span.paused:
        _read_failure(span, attributes, message)
    if not arguments and (result in ({}, arguments) or is_withheld(result)):
        # With content off, Google ADK and others write `{}` for both.
        arguments = result = None
    elif not arguments and result is None and (not span.failed or "gcp.vertex.agent.tool_call_args" in attributes):
        arguments = None
    span.args_hash, span.result_hash = digest(arguments), digest(result)
    if not span.failed and (span.result_hash or result == ""):
        span.flags = result_flags(result) or None
    target = None
    if name is None and (found := _HANDOFF_SPAN.fullmatch(span.name)):
        # OpenAI Agents: the input is the agent that hands over, not a payload.
        target, span.args_hash = found[1] or text(attributes, "output.value"), None
        span.agent = span.agent or (text(attributes, "input.value") if digest(arguments) else None)
    target = target or _stated_target(span, attributes, arguments, result)
    if target and not span.failed:
        span.kind, span.to_agent = "handoff", target
    elif span.kind == "handoff" or (not span.failed and _HANDOFF_TOOL.fullmatch(span.tool)):
        # With content turned off there is no target. The order of the turns will show it.
        span.kind, span.tool = "structure", None
    elif not span.failed and (found := _TARGET_IN_NAME.fullmatch(span.tool)):
        span.to_agent, span.args_hash = found[1], span.args_hash if arguments else None


def _read_failure(span: Span, attributes: Attributes, result: Any) -> None:
    """A tool that fails without raising leaves its span ok."""
    if span.failed:
        return
    inner = first(result, "result", "output", "value") if type(result) is dict and len(result) <= 2 else None
    said = stated_failure(result if inner is None else inner)
    if said is None and type(result) is str and _PRINTED_FAILURE.search(result[-200:]):
        said = ""
    if (
        said is not None
        or attributes.get("gen_ai.tool.status") == "error"
        or attributes.get("error.type") == "tool_error"
    ):
        span.failed, span.error_class, span.detail = True, "ToolError", safe_detail(said or "")


def _stated_target(span: Span, attributes: Attributes, arguments: Any, result: Any) -> str | None:
    if span.kind == "handoff":
        span.agent = text(attributes, "gen_ai.handoff.from_agent") or span.agent
        return text(attributes, "gen_ai.handoff.to_agent")
    if _HANDOFF_TOOL.fullmatch(span.tool or ""):
        given = as_object(arguments)
        return text(as_object(given.get("kwargs")) or given, *_TARGET_ARGUMENTS)
    # A LangGraph Command. Within one graph it may only be routing, so it must leave for the parent.
    command = as_object(result)
    return text(command, "goto") if command.get("graph") == "__parent__" and command.get("goto") != "__end__" else None


def _arguments(raw: RawSpan) -> Any:
    value = first(raw.attributes, *_ARGUMENTS)
    if value is None:
        value = next((event.get("content") for name, event in raw.events if name == "gen_ai.tool.message"), None)
    value = parsed(value)
    # OpenLLMetry wraps them with metadata that differs on every call, which would hide a loop.
    return value.get("inputs") or value["input_str"] if type(value) is dict and "input_str" in value else value


def _result(raw: RawSpan) -> Any:
    value = first(raw.attributes, *_RESULT)
    if value is None:
        value = next((event.get("message") for name, event in raw.events if name == "gen_ai.choice"), None)
    value = parsed(value)
    if type(value) is not dict:
        return value
    # Likewise, a LangChain message carries the id of its call.
    if "output" in value and "kwargs" in value:
        value = value["output"]
    message = unwrapped(parsed(value))
    return message if "tool_call_id" in message else value


def digest(value: Any) -> str | None:
    """None for what was withheld: calls that only look alike would seem to be a loop."""
    if value in (None, "") or is_withheld(value):
        return None
    if type(value) is dict and value and all(map(is_withheld, value.values())):
        return None
    try:
        return xxh3_64_hexdigest(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
    except orjson.JSONEncodeError:
        return None
