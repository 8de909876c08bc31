"""A model's HTTP response as a recording holds it: a status, a few headers, and a `body`, `events` or `text`."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from headwater.replaying.format.redaction import Redactor

Json = dict[str, Any]

# All others are left out, since some carry cookies or name the account.
_KEPT_HEADERS = ("content-type", "request-id", "x-request-id", "retry-after", "retry-after-ms")
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")


def stored_response(status: int, headers: Mapping[str, str], chunks: list[tuple[float, bytes]]) -> Json:
    """`chunks` holds the body's pieces, each with the milliseconds from the request to its arrival."""
    response: Json = {"status": status, "headers": {name: headers[name] for name in _KEPT_HEADERS if name in headers}}
    whole = b"".join(data for _, data in chunks)
    if "event-stream" in headers.get("content-type", "") or whole.lstrip().startswith((b"data:", b"event:")):
        return {**response, "events": list(_events(chunks))}
    body = _parsed(whole.decode(errors="replace"))
    return {**response, "text" if isinstance(body, str) else "body": body}


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, dict | list) else text


def _events(chunks: list[tuple[float, bytes]]) -> Iterator[Json]:
    rest = b""
    for at_ms, data in chunks:
        *blocks, rest = _EVENT_END.split(rest + data)
        for block in blocks:
            yield from _event(block, at_ms)
    # The last event may lack its blank line. One that was cut off in the middle never reached the application.
    for event in _event(rest, chunks[-1][0] if chunks else 0):
        if event["data"] == "[DONE]" or not isinstance(event["data"], str):
            yield event


def _event(block: bytes, at_ms: float) -> Iterator[Json]:
    lines = [line.decode(errors="replace").partition(":") for line in block.splitlines()]
    data = [value.removeprefix(" ") for key, _, value in lines if key == "data"]
    name = {key: value.strip() for key, _, value in lines if key == "event"}
    if data:
        yield {"at_ms": at_ms, **name, "data": _parsed("\n".join(data))}


def is_complete(response: Json) -> bool:
    """Whether the client had all of it, even if it then hung up."""
    last = response["events"][-1]["data"] if response.get("events") else None
    return "body" in response or last == "[DONE]" or (isinstance(last, dict) and last.get("type") in _LAST_EVENTS)


def chunks_of(response: Json, *, paced: bool = False) -> Iterator[bytes | float]:
    """The body to send. If it is paced, a number between two pieces is a pause in seconds."""
    if "events" not in response:
        yield json.dumps(response["body"]).encode() if "body" in response else response.get("text", "").encode()
    elapsed_ms = 0.0
    for event in response.get("events", ()):
        if paced and event.get("at_ms", 0) > elapsed_ms:
            yield (event["at_ms"] - elapsed_ms) / 1000
            elapsed_ms = event["at_ms"]
        data = event["data"] if isinstance(event["data"], str) else json.dumps(event["data"])
        lines = [f"event: {event['event']}"] if "event" in event else []
        yield "\n".join([*lines, *(f"data: {line}" for line in data.split("\n")), "\n"]).encode()


def redact_response(response: Json, redactor: Redactor) -> Json:
    """A secret in a stream is spread over several events, so each text is put together first."""
    response = copy.deepcopy(response)
    places: dict[tuple[Any, ...], list[tuple[Json, str]]] = defaultdict(list)
    for event in response.get("events", ()):
        for channel, holder, key in _pieces(event["data"], ()):
            places[channel].append((holder, key))
    for found in places.values():
        pieces = redactor.redact_pieces([holder[key] for holder, key in found])
        for (holder, key), piece in zip(found, pieces, strict=True):
            holder[key] = piece
    redacted: Json = redactor.redact(response)
    return redacted


_STREAMED_KEYS = frozenset(
    ("content", "text", "arguments", "partial_json", "thinking", "delta", "reasoning", "reasoning_content", "refusal")
)


def _pieces(data: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Json, str]]:
    """Each piece of streamed text in an event: which text it continues, and where it is."""
    if isinstance(data, list):
        for item in data:
            yield from _pieces(item, path)
    elif isinstance(data, dict):
        path = (*path, str(data.get("index", data.get("output_index"))))
        for key, item in data.items():
            if not isinstance(item, str):
                yield from _pieces(item, (*path, key))
            elif key in _STREAMED_KEYS and {"delta", "choices"} & {key, *path}:
                yield (*path, key), data, key
