"""Anthropic's messages."""

import contextlib
import json
from collections.abc import Iterator

from headwater.replaying.format.shapes.base import Json, Shape, ToolUse, tool_use, words

_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}


class AnthropicShape(Shape):
    def blank(self, request: Json, id: str) -> Json:
        return {
            "id": f"msg_{id}",
            "type": "message",
            "role": "assistant",
            "model": request.get("model", ""),
            "content": [],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }

    def assemble(self, events: list[Json]) -> Json | None:
        body: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            kind = event.get("type")
            if kind == "message_start":
                body = event["message"]
            elif kind == "content_block_start":
                blocks[event["index"]] = event["content_block"]
            elif kind == "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() & {"text", "thinking", "signature", "partial_json"}:
                    block[key] = block.get(key, "") + event["delta"][key]
            elif kind == "message_delta":
                body |= {**event["delta"], "usage": {**body.get("usage", {}), **event.get("usage", {})}}
        for block in blocks.values():
            with contextlib.suppress(ValueError):  # There is none, or the stream broke off.
                block["input"] = json.loads(block.pop("partial_json", ""))
        return {**body, "content": list(blocks.values())} if body else None

    def events(self, body: Json, request: Json) -> Iterator[Json | str]:
        yield {"type": "message_start", "message": {**body, "content": [], "stop_reason": None}}
        for index, block in enumerate(body["content"]):
            deltas = []
            if block["type"] == "text":
                deltas = [{"type": "text_delta", "text": word} for word in words(block["text"])]
                block = {**block, "text": ""}
            elif block["type"] == "tool_use":
                deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
                block = {**block, "input": {}}
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {key: body.get(key) for key in ("stop_reason", "stop_sequence")}
        yield {"type": "message_delta", "delta": ending, "usage": body.get("usage", {})}
        yield {"type": "message_stop"}

    def said(self, body: Json) -> tuple[str, list[ToolUse]]:
        blocks = body.get("content") or []
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return text, [tool_use(block, "") for block in blocks if block["type"] == "tool_use"]

    def set_text(self, body: Json, text: str) -> None:
        others = [block for block in body["content"] if block["type"] != "text"]
        blocks = [*others, {"type": "text", "text": text}]
        body["content"] = sorted(blocks, key=lambda block: block["type"] == "tool_use")

    def set_tool_calls(self, body: Json, calls: list[ToolUse]) -> None:
        body["content"] = [block for block in body["content"] if block["type"] != "tool_use"]
        for call in calls:
            try:
                arguments = json.loads(call.arguments)
            except ValueError:
                arguments = call.arguments
            body["content"].append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
        self.set_finish_reason(body, "tool_calls" if calls else "stop")

    def set_finish_reason(self, body: Json, reason: str) -> None:
        body["stop_reason"] = _REASONS.get(reason, reason)

    def failure(self, status: int, message: str) -> Json:
        kind = "overloaded_error" if status == 529 else super().failure(status, message)["error"]["type"]
        return {"type": "error", "error": {"type": kind, "message": message}}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.failure(400, f"prompt is too long: {tokens} tokens > {window} maximum")
