"""A prompt or an answer as chat messages, from the text that an event carries. What is not understood stays text."""

from typing import Any, NamedTuple

import orjson

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_TOOL_REQUESTS = ("tool_use", "tool_call", "function_call")
_TOOL_RESULTS = ("tool_result", "tool_call_response", "function_call_output")


class Message(NamedTuple):
    # `system`, `user`, `assistant`, `reasoning`, `tool` for a result, `request` for a call of one, or `input`.
    role: str
    text: str
    tool: str = ""
    call_id: str = ""


def read_prompt(text: str) -> list[Message]:
    """OpenAI's chat form, as the SDK sends it, or a raw request to OpenAI or Anthropic."""
    request = _parsed(text)
    if isinstance(request, list):
        request = {"messages": request}
    if not isinstance(request, dict):
        return [Message("input", text)]
    said: Any = request.get("messages") or request.get("input") or request.get("prompt")
    if isinstance(said, str):
        said = [{"role": "user", "content": said}]
    if not _are_messages(said):
        return [Message("input", text)]
    system = [{"role": "system", "content": request[name]} for name in ("system", "instructions") if request.get(name)]
    return [message for item in (*system, *said) for message in _read(item)]


def read_answer(text: str) -> list[Message]:
    answer = _parsed(text)
    if isinstance(answer, dict) and answer.get("role") == "assistant":
        return _read(answer)
    return [Message("assistant", text)]


def canonical(text: str) -> str:
    """The same for two spellings of one JSON value."""
    value = _parsed(text)
    return (text if value is None else _as_text(value, orjson.OPT_SORT_KEYS)).strip()


def _are_messages(said: Any) -> bool:
    return isinstance(said, list) and all(isinstance(each, dict) and each.keys() & {"role", "type"} for each in said)


def _read(item: dict[str, Any]) -> list[Message]:
    if "role" not in item and "content" not in item:
        return [_block("assistant", item)]
    written = str(item.get("role") or item.get("type")).lower()
    role, content = _ROLES.get(written, written), item.get("content") or item.get("parts") or ""
    messages = [Message("reasoning", _as_text(item["reasoning"]))] if item.get("reasoning") else []
    messages += [_block(role, block) for block in (content if isinstance(content, list) else [content])]
    if "tool_call_id" in item:
        result = "\n".join(each.text for each in messages)
        return [Message("tool", result, str(item.get("name") or ""), str(item["tool_call_id"]))]
    requests = item.get("tool_calls")
    for call in requests if isinstance(requests, list) else ():
        if isinstance(call, dict):
            function = call["function"] if isinstance(call.get("function"), dict) else call
            messages.append(_block(role, function | {"type": "tool_call", "id": call.get("id")}))
    return [each for each in messages if each.text or each.call_id or each.tool]


def _block(role: str, block: Any) -> Message:
    if not isinstance(block, dict):
        return Message(role, _as_text(block))
    kind, call_id = block.get("type"), str(_first(block, "tool_use_id", "call_id", "id"))
    if kind in _TOOL_REQUESTS:
        return Message(
            "request", _as_text(_first(block, "arguments", "input", "args")), str(block.get("name")), call_id
        )
    if kind in _TOOL_RESULTS:
        result = _first(block, "content", "output", "response")
        if isinstance(result, list) and all(isinstance(each, dict) and "text" in each for each in result):
            result = "\n".join(str(each["text"]) for each in result)
        return Message("tool", _as_text(result), "", call_id)
    if kind in ("thinking", "reasoning"):
        return Message("reasoning", _as_text(_first(block, "thinking", "content", "summary")))
    text = _first(block, "text", "content", "refusal")
    return Message(role, text if isinstance(text, str) and text else f"[{kind}]" if kind else _as_text(block))


def _first(block: dict[str, Any], *names: str) -> Any:
    return next((block[name] for name in names if block.get(name) is not None), "")


def _as_text(value: Any, option: int = 0) -> str:
    return value if isinstance(value, str) else orjson.dumps(value, option=option).decode()


def _parsed(text: str) -> Any:
    """None for what is not JSON, or is nested too deep to write again."""
    try:
        value = orjson.loads(text)
        orjson.dumps(value)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return value
