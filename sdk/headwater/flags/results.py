"""The flags of a tool's result, and whether the result itself says that the call failed."""

import json
import re
from typing import Any

_EMPTY = frozenset({"", "[]", "{}", "()", '""', "null", "None"})
_OPENING = 200
_MAX_JSON = 16384
# How deep a result lies in the wrappers of MCP, LangChain and their instrumentations.
_MAX_DEPTH = 4
_ERROR_TEXT = re.compile(
    r"(?:tool |api |http |mcp |execution |internal server )?(?:error|exception|fatal)"
    r"(?: -?\d+)?(?::|!|$| - | (?:while|when|during|occurred|executing|calling|invoking|running|fetching|code:)(?!\w))"
    r"|(?:[a-z_]+\.)*[a-z]+(?:error|exception)(?::|\()|traceback \(most recent call last\)"
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|i encountered an error|(?:failed|unable) to \w+"
    r"|(?:request|command|query|operation|tool(?: call| execution)?) (?:failed|timed out)"
    r"|(?:http(?:/[\d.]+)? )?[45]\d\d (?:client error|server error|bad |unauthorized|forbidden|not found|too many"
    r"|internal server|service unavailable|gateway time)"
)


def result_flags(result: object) -> list[str]:
    """For a call that did not fail. Give it the result as the model will see it: text, or what JSON would hold."""
    for _ in range(_MAX_DEPTH):
        if isinstance(result, str):
            opening = result[:_OPENING].strip()
            if opening in _EMPTY and len(result) <= _OPENING:
                return ["empty"]
            if _ERROR_TEXT.match(opening.lower()):
                return ["tool_error"]
            result = _parsed(result)
        if isinstance(result, dict) and _holds_error(result):
            return ["tool_error"]
        if result is None or (isinstance(result, dict | list | tuple) and not result):
            return ["empty"]
        inner = _content(result)
        if inner is result:
            break
        result = inner
    return []


def stated_failure(result: object) -> str | None:
    """The error's text, maybe "", if the protocol marks this result as a failure: then the call has failed.

    That is MCP's `isError`, Anthropic's `is_error`, or the status of a LangChain or Bedrock tool message.
    """
    if isinstance(result, str) and ("rror" not in result or isinstance(result := _parsed(result), str)):
        return None
    if not isinstance(result, dict):
        return None
    is_message = "tool_call_id" in result or "toolUseId" in result
    if True not in (result.get("isError"), result.get("is_error"), is_message and result.get("status") == "error"):
        return None
    content = result.get("content")
    first = content[0] if isinstance(content, list) and content else content
    text = first.get("text") if isinstance(first, dict) else first
    return text if isinstance(text, str) else ""


def _parsed(text: str) -> Any:
    if len(text) <= _MAX_JSON and text.startswith(("{", "[")):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            pass
    return text


def _holds_error(result: dict[Any, Any]) -> bool:
    """A record that was looked up may have an error of its own, so only a small object counts."""
    if len(result) > 4:
        return False
    error, status = result.get("error"), result.get("status")
    return (
        error is True
        or (isinstance(error, str | dict) and bool(error))
        or (isinstance(status, str) and status.lower() == "error")
        or result.get("success") is False
        or result.get("ok") is False
    )


def _content(result: object) -> object:
    """What is inside one wrapper, or else the result itself."""
    if isinstance(result, list) and len(result) == 1 and isinstance(result[0], dict) and "text" in result[0]:
        return result[0]
    if isinstance(result, dict):
        if result.get("type") == "text" and "text" in result:
            return result["text"]
        if "content" in result and ("isError" in result or len(result) == 1) and not result.get("structuredContent"):
            return result["content"]
        if len(result) == 1:
            return next((result[key] for key in ("result", "results", "output", "data") if key in result), result)
    return result
