"""One form for the messages of every API: a role, text, reasoning, and calls of tools."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

Json = dict[str, Any]

MAX_CHARACTERS = 2**20
_ROLES = {"developer": "system", "model": "assistant", "function": "tool"}
_MEDIA = {"inlineData": "file", "fileData": "file", "image_url": "image", "input_image": "image", "input_file": "file"}
_UNSHOWN = ("cachePoint", "thoughtSignature", "redacted_thinking")


def at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else orjson.dumps(value).decode()


@dataclass
class ToolRequest:
    id: str | None = None
    name: str = ""
    arguments: str = ""
    is_function: bool = True  # One of the application's, with arguments in JSON.


@dataclass
class Message:
    role: str = "assistant"
    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: dict[object, ToolRequest] = field(default_factory=dict)
    has_media: bool = False
    answers: Json = field(default_factory=dict)  # Of a tool's result: `tool_call_id` and `name`.

    def write(self, part: str, piece: object) -> str:
        """Add to `text`, `reasoning` or `refusal`. This and the next method return the output that they took."""
        if not isinstance(piece, str):
            return ""
        if len(so_far := getattr(self, part)) < MAX_CHARACTERS:
            setattr(self, part, so_far + piece)
        return piece

    def call(self, key: object, id: Any, name: Any, arguments: Any, *, is_function: bool = True) -> str:
        """Begin or continue the call under this key, which is a new one if the key is None."""
        call = self.calls.setdefault(object() if key is None else key, ToolRequest(is_function=is_function))
        more_name, more_arguments = "" if name == call.name else _as_text(name), _as_text(arguments)
        call.id, call.name = call.id or id, call.name + more_name
        if len(call.arguments) < MAX_CHARACTERS:
            call.arguments += more_arguments
        return more_name + more_arguments

    def add(self, content: Any, key: object = None) -> str:
        """Take content in any API's form: a text, a part, or a list of them."""
        if isinstance(content, list):
            return "".join(map(self.add, content))
        if not isinstance(content, dict):
            return self.write("text", content)
        kind = str(content.get("type") or next(iter(content), ""))
        if use := content.get("toolUse") or content.get("functionCall"):
            id, arguments = use.get("toolUseId") or use.get("id"), use.get("input", use.get("args"))
            return self.call(key, id, use.get("name"), arguments, is_function=use.get("type") != "server_tool_use")
        if kind.endswith(("tool_use", "_call")):
            arguments = next((content[name] for name in ("arguments", "input", "action") if content.get(name)), None)
            id, is_function = content.get("call_id") or content.get("id"), kind in ("tool_use", "function_call")
            return self.call(key, id, content.get("name") or kind, arguments, is_function=is_function)
        return self._add_other(content, kind)

    def _add_other(self, part: Json, kind: str) -> str:
        if kind == "reasoning":
            texts = [each.get("text", "") for each in items(part.get("summary") or part.get("content"))]
            return self.write("reasoning", "\n".join(texts))
        if thought := part.get("reasoningContent"):
            return self.write("reasoning", at(thought, "reasoningText", "text") or thought.get("text"))
        if kind == "thinking" or part.get("thought") is True:
            return self.write("reasoning", part.get("thinking") or part.get("text"))
        if kind == "refusal":
            return self.write("refusal", part.get("refusal"))
        if "text" in part or "json" in part or kind == "message":
            return self.add(part.get("text") or part.get("content") or _as_text(part.get("json")))
        if kind and kind not in _UNSHOWN:
            self.has_media = True
            if self.role != "assistant":
                self.write("text", f"[{_MEDIA.get(kind, kind)}]")
        return ""

    def add_chat(self, message: Json) -> str:
        """Take a message, or a piece of one, in the form of OpenAI's chat."""
        output = self.write("reasoning", message.get("reasoning_content") or message.get("reasoning"))
        output += self.add(message.get("content")) + self.write("refusal", message.get("refusal"))
        self.has_media = self.has_media or bool(message.get("audio") or message.get("images"))
        for call in items(message.get("tool_calls")):
            inner, key = call.get("function") or call.get("custom") or {}, call.get("index")
            if key is None and not (call.get("id") or inner.get("name")):
                key = next(reversed(self.calls), None)
            elif key in self.calls and call.get("id") and self.calls[key].id not in (None, call["id"]):
                self.calls[object()] = self.calls.pop(key)  # Some servers give every call the same index.
            arguments = inner.get("arguments", inner.get("input"))
            output += self.call(key, call.get("id"), inner.get("name"), arguments, is_function="custom" not in call)
        if older := message.get("function_call"):
            output += self.call("function_call", None, older.get("name"), older.get("arguments"))
        return output

    @property
    def substance(self) -> str:
        """All of it, without the ids that differ each time."""
        calls = "".join(call.name + call.arguments for call in self.calls.values())
        return self.reasoning + self.text + self.refusal + calls

    def as_json(self) -> Json:
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments or "{}"}}
            for call in self.calls.values()
        ]
        others = {"reasoning": self.reasoning, "tool_calls": calls, **self.answers}
        present = {name: value for name, value in others.items() if value}
        return {"role": self.role, "content": self.text + self.refusal, **present}


def entries_of(body: Json) -> list[Any]:
    """The request's conversation, in its API's own form."""
    given: Any = next(filter(None, map(body.get, ("messages", "contents", "input", "prompt", "inputText"))), [])
    return given if isinstance(given, list) else [given] if isinstance(given, str) else []


def instructions_of(body: Json) -> list[Any]:
    """What the request gives as a system prompt apart from its messages."""
    google = body.get("systemInstruction") or body.get("system_instruction")
    return list(filter(None, (body.get("system"), body.get("instructions"), at(google, "parts"))))


def messages_in(entry: Any) -> Iterator[Message]:
    """One entry can hold several: most APIs put the results of tools inside a user's message."""
    if not isinstance(entry, dict):
        yield Message("user", _as_text(entry))
        return
    if result := _tool_result(entry):
        yield result
        return
    role = str(entry.get("role") or ("assistant" if "type" in entry else "user"))
    message, content = Message(_ROLES.get(role, role)), entry.get("content", entry.get("parts"))
    if "role" not in entry and "type" in entry:
        message.add(entry)
    for part in content if isinstance(content, list) and entry.get("type") != "reasoning" else ():
        if isinstance(part, dict) and (result := _tool_result(part)):
            yield result
        else:
            message.write("text", "\n" if message.text and at(part, "text") and message.role != "assistant" else "")
            message.add(part)
    message.add_chat({**entry, "content": content if isinstance(content, str) else None})
    if message.substance:
        yield message


def _tool_result(part: Json) -> Message | None:
    kind = str(part.get("type"))
    content: Any
    if google := part.get("functionResponse"):
        id, name, content = google.get("id"), google.get("name"), _as_text(google.get("response"))
    elif bedrock := part.get("toolResult"):
        id, name, content = bedrock.get("toolUseId"), None, bedrock.get("content")
    elif kind.endswith("_call_output"):
        id, name, content = part.get("call_id"), None, part.get("output")
    elif kind.endswith("tool_result") or part.get("role") in ("tool", "function"):
        id, name, content = part.get("tool_use_id") or part.get("tool_call_id"), part.get("name"), part.get("content")
    else:
        return None
    result = Message("tool", answers={"tool_call_id": id, "name": name})
    result.add(content)
    return result
