"""What the shapes have in common."""

import copy
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]

FIELDS = ("text", "tool_calls", "finish_reason", "model", "usage")


class ToolUse(NamedTuple):
    id: str
    name: str
    arguments: str  # JSON, unless the point is that it is not.


def tool_use(given: Any, fallback_id: str) -> ToolUse:
    """From a pair of name and arguments, or a mapping in any provider's shape. Raises ValueError."""
    if isinstance(given, tuple | list) and len(given) == 2:
        given = {"name": given[0], "arguments": given[1]}
    call = given.get("function", given) if isinstance(given, Mapping) else {}
    if not isinstance(call.get("name"), str):
        raise ValueError(f"a tool call is a pair of name and arguments, or a mapping with a name, not {given!r:.100}")
    arguments: Any = next((call[key] for key in ("arguments", "args", "input") if key in call), {})
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolUse(given.get("call_id") or given.get("id") or fallback_id, call["name"], text)


def words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


class Shape(ABC):
    """A `body` is the response as it comes when it is not streamed."""

    @abstractmethod
    def blank(self, request: Json, id: str) -> Json:
        """A body with nothing said."""

    @abstractmethod
    def assemble(self, events: list[Json]) -> Json | None:
        """The body that a stream amounts to."""

    @abstractmethod
    def events(self, body: Json, request: Json) -> Iterator[Json | str]:
        """The stream that a body amounts to."""

    @abstractmethod
    def said(self, body: Json) -> tuple[str, list[ToolUse]]: ...

    @abstractmethod
    def set_text(self, body: Json, text: str) -> None: ...

    @abstractmethod
    def set_tool_calls(self, body: Json, calls: list[ToolUse]) -> None:
        """Also sets the reason for finishing that goes with them."""

    @abstractmethod
    def set_finish_reason(self, body: Json, reason: str) -> None: ...

    def failure(self, status: int, message: str) -> Json:
        kind = {429: "rate_limit_error", 401: "authentication_error"}.get(status, "invalid_request_error")
        return {"error": {"message": message, "type": "api_error" if status >= 500 else kind, "code": None}}

    def overflow(self, tokens: int, window: int) -> Json:
        message = (
            f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens} "
            "tokens. Please reduce the length of the messages."
        )
        return {"error": {**self.failure(400, message)["error"], "code": "context_length_exceeded"}}

    def body_of(self, response: Json | None) -> Json | None:
        """None unless the stored response is an answer."""
        if not response or response["status"] >= 300:
            return None
        if "events" in response:
            return self.assemble(copy.deepcopy([e["data"] for e in response["events"] if isinstance(e["data"], dict)]))
        return copy.deepcopy(response["body"]) if isinstance(response.get("body"), dict) else None

    def edit(self, body: Json, fields: Mapping[str, Any], id: str) -> None:
        """Replace those of `FIELDS` that are given."""
        if "text" in fields:
            self.set_text(body, fields["text"] or "")
        if "tool_calls" in fields:
            # With the ids that were recorded, the next prompt differs only where the cut meant it to.
            ids = dict(enumerate(call.id for call in self.said(body)[1]))
            calls = enumerate(fields["tool_calls"] or ())
            self.set_tool_calls(body, [tool_use(call, ids.get(index, f"call_{id}_{index}")) for index, call in calls])
        if "finish_reason" in fields:
            self.set_finish_reason(body, fields["finish_reason"])
        if "usage" in fields:
            body["usage"] = {**(body.get("usage") or {}), **fields["usage"]}
        if "model" in fields:
            body["model"] = fields["model"]

    def response(self, body: Json, request: Json) -> Json:
        """A stored response with this body, streamed if the request asks for that."""
        if request.get("stream") is not True:
            return {"status": 200, "headers": {"content-type": "application/json"}, "body": body}
        events = [
            {"event": data["type"], "data": data} if isinstance(data, dict) and "type" in data else {"data": data}
            for data in self.events(body, request)
        ]
        return {"status": 200, "headers": {"content-type": "text/event-stream"}, "events": events}
