"""OpenAI's Responses API."""

from collections.abc import Iterator

from headwater.replaying.format.shapes.base import Json, Shape, ToolUse, tool_use, words

_UNFINISHED = {
    "length": "max_output_tokens",
    "max_output_tokens": "max_output_tokens",
    "content_filter": "content_filter",
}


class ResponsesShape(Shape):
    def blank(self, request: Json, id: str) -> Json:
        return {
            "id": f"resp_{id}",
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": request.get("model", ""),
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": request.get("tools", []),
            "usage": {
                "input_tokens": 0,
                "output_tokens": 0,
                "total_tokens": 0,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def assemble(self, events: list[Json]) -> Json | None:
        return next((event["response"] for event in reversed(events) if "response" in event), None)

    def events(self, body: Json, request: Json) -> Iterator[Json | str]:
        opening: Json = {"response": {**body, "status": "in_progress", "output": [], "usage": None}}
        events = [("created", opening), ("in_progress", opening)]
        for index, item in enumerate(body["output"]):
            events += [(kind, {"output_index": index, **fields}) for kind, fields in self._item_events(item)]
        events.append(("incomplete" if body.get("status") == "incomplete" else "completed", {"response": body}))
        for number, (kind, fields) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    @staticmethod
    def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
        where = {"item_id": item.get("id")}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield "output_item.added", {"item": {**item, **empty}}  # type: ignore[dict-item]
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", {**where, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**where, "name": item["name"], "arguments": item["arguments"]}
        for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
            at = {**where, "content_index": index}
            yield "content_part.added", {**at, "part": {**part, "text": ""}}
            if "text" in part:
                yield from (
                    ("output_text.delta", {**at, "delta": word, "logprobs": []}) for word in words(part["text"])
                )
                yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**at, "part": part}
        yield "output_item.done", {"item": item}

    def said(self, body: Json) -> tuple[str, list[ToolUse]]:
        items = body.get("output") or []
        text = "".join(part.get("text", "") for item in items if item["type"] == "message" for part in item["content"])
        return text, [tool_use(item, "") for item in items if item["type"] == "function_call"]

    def set_text(self, body: Json, text: str) -> None:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{body['id']}", "role": "assistant", "status": "completed"}
        items = [*(item for item in body["output"] if item["type"] != "message"), {**message, "content": content}]
        body["output"] = sorted(items, key=lambda item: item["type"] == "function_call")

    def set_tool_calls(self, body: Json, calls: list[ToolUse]) -> None:
        body["output"] = [item for item in body["output"] if item["type"] != "function_call"]
        for id, name, arguments in calls:
            call = {"id": f"fc_{id}", "call_id": id, "name": name, "arguments": arguments}
            body["output"].append({"type": "function_call", "status": "completed", **call})

    def set_finish_reason(self, body: Json, reason: str) -> None:
        details = {"reason": _UNFINISHED[reason]} if reason in _UNFINISHED else None
        body |= {"status": "incomplete" if details else "completed", "incomplete_details": details}
