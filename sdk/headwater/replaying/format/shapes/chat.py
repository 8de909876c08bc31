"""OpenAI's chat completions, and the text completions before them."""

from collections.abc import Iterator
from typing import Any

from headwater.replaying.format.shapes.base import Json, Shape, ToolUse, tool_use, words

_CONTINUED = ("content", "text", "arguments", "refusal", "reasoning", "reasoning_content")


def _merge(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault("message" if key == "delta" else key, {}), value)
        elif isinstance(value, list) and key in ("choices", "tool_calls"):
            items = whole.setdefault(key, [])
            for item in value:
                known = next((each for each in items if each.get("index", -1) == item.get("index")), None)
                if known is None:
                    items.append(known := {})
                _merge(known, item)
        elif key in _CONTINUED and isinstance(value, str):
            whole[key] = whole.get(key, "") + value
        elif value is not None:
            whole[key] = value


class ChatShape(Shape):
    def blank(self, request: Json, id: str) -> Json:
        is_chat = "messages" in request
        said = {"message": {"role": "assistant", "content": None}} if is_chat else {"text": ""}
        return {
            "id": f"chatcmpl-{id}",
            "object": "chat.completion" if is_chat else "text_completion",
            "created": 0,
            "model": request.get("model", ""),
            "choices": [{"index": 0, **said, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }

    def assemble(self, events: list[Json]) -> Json | None:
        body: Json = {}
        for event in events:
            _merge(body, event)
        for choice in body.get("choices", ()):
            for call in choice.get("message", {}).get("tool_calls", ()):
                call.pop("index", None)
        return {**body, "object": body.get("object", "").removesuffix(".chunk")} if body.get("choices") else None

    def events(self, body: Json, request: Json) -> Iterator[Json | str]:
        envelope = {key: value for key, value in body.items() if key != "usage"}
        if "messages" in request:
            envelope["object"] = "chat.completion.chunk"
        for choice in body.get("choices", ()):
            for part in self._parts(choice):
                yield {**envelope, "choices": [{"index": choice.get("index", 0), "finish_reason": None, **part}]}
        if (request.get("stream_options") or {}).get("include_usage"):
            yield {**envelope, "choices": [], "usage": body.get("usage")}
        yield "[DONE]"

    @staticmethod
    def _parts(choice: Json) -> Iterator[Json]:
        ending = {"finish_reason": choice.get("finish_reason") or "stop"}
        if "message" not in choice:
            yield from ({"text": word} for word in words(choice.get("text", "")))
            yield {"text": "", **ending}
            return
        message = dict(choice["message"])
        text, calls = message.pop("content", None), message.pop("tool_calls", None)
        yield {"delta": {"role": "assistant", **message, "content": ""}}
        yield from ({"delta": {"content": word}} for word in words(text or ""))
        yield from ({"delta": {"tool_calls": [{**call, "index": index}]}} for index, call in enumerate(calls or ()))
        yield {"delta": {}, **ending}

    def said(self, body: Json) -> tuple[str, list[ToolUse]]:
        choice = (body.get("choices") or [{}])[0]
        message: Any = choice.get("message") or {}
        calls = [tool_use(call, "") for call in message.get("tool_calls") or () if "function" in call]
        return str(message.get("content") or choice.get("text") or ""), calls

    def set_text(self, body: Json, text: str) -> None:
        choice = body["choices"][0]
        if "message" in choice:
            choice["message"]["content"] = text
        else:
            choice["text"] = text

    def set_tool_calls(self, body: Json, calls: list[ToolUse]) -> None:
        message = body["choices"][0].get("message", {})
        message.pop("tool_calls", None)
        if calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in calls
            ]
        self.set_finish_reason(body, "tool_calls" if calls else "stop")

    def set_finish_reason(self, body: Json, reason: str) -> None:
        body["choices"][0]["finish_reason"] = reason
