"""OTLP's JSON encoding, and the variants that generic protobuf printers write: snake_case, base64 ids, enum names."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

import orjson
from xxhash import xxh3_128_hexdigest

from headwater_pipeline.ingest.otlp.wire.raw import (
    MAX_REQUEST_SPANS,
    Attributes,
    Batch,
    RawLog,
    RawSpan,
    Signal,
    TooLarge,
    Unreadable,
)

_WRONG_SHAPE = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)
_SNAKE = re.compile(r"_([a-z])")


def read_json(body: bytes, signal: Signal | None = "traces") -> list[Batch]:
    """None is either signal. Raises ValueError if the request is broken. A broken span costs only itself."""
    # An attribute takes 17 bytes for each bracket. Millions of denser ones would only fill memory.
    if len(body) > 2**21 and body.count(b"{") + body.count(b"[") > max(10**6, len(body) // 12):
        raise TooLarge
    request = _load(body)
    either = signal is None and isinstance(request, dict)
    logs = signal == "logs" or (either and not request.keys().isdisjoint(("resourceLogs", "resource_logs")))
    # At each level, the present name first. Grafana Tempo's downloads have batches.
    groups, parts, items = (
        (("resourceLogs",), ("scopeLogs",), "logRecords")
        if logs
        else (("resourceSpans", "batches"), ("scopeSpans", "instrumentationLibrarySpans"), "spans")
    )
    if not isinstance(request, dict):
        raise ValueError(f"an OTLP request is a JSON object with {groups[0]}")
    try:
        if "resource_spans" in request or "resource_logs" in request:
            request = _camel_case(request)
        if request and not request.keys() & groups:
            raise KeyError(groups[0])
        batches, total = [], 0
        for group in request.get(groups[0]) or request.get(groups[-1]) or ():
            resource = _attributes((group.get("resource") or {}).get("attributes"))
            for part in group.get(parts[0]) or group.get(parts[-1]) or ():
                scope = (part.get("scope") or part.get("instrumentationLibrary") or {}).get("name") or ""
                listed = _list(part.get(items))
                if (total := total + 1 + len(listed)) > MAX_REQUEST_SPANS:
                    raise TooLarge
                batches.append(Batch(resource, str(scope), [_read(_log if logs else _span, each) for each in listed]))
    except TooLarge:
        raise
    except _WRONG_SHAPE:
        kind = "log" if logs else "trace"
        raise ValueError(f"not an OTLP {kind} request: expected lists at {groups[0]}[].{parts[0]}[].{items}") from None
    return batches


def _load(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        reason = f"not JSON: {error}"
    # JavaScript cuts long attributes in the middle of a surrogate pair, and Python prints NaN bare.
    try:
        lenient = json.loads(body.decode(errors="replace"), parse_constant=str)
        return orjson.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        raise ValueError(reason) from None


def _camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {_SNAKE.sub(lambda found: found[1].upper(), key): _camel_case(item) for key, item in value.items()}
    return [_camel_case(item) for item in value] if isinstance(value, list) else value


def _read(reader: Callable[[Any], RawSpan | RawLog], item: Any) -> RawSpan | RawLog | Unreadable:
    try:
        return reader(item)
    except _WRONG_SHAPE as error:
        what = "a span" if reader is _span else "a log record"
        try:
            # Copied, because each result of orjson takes at least 4 KiB.
            raw = bytes(memoryview(orjson.dumps(item)))
        except orjson.JSONEncodeError:
            return Unreadable(f"{what} is nested too deeply", b"")
        return Unreadable(f"{what} has a field of the wrong type ({error!s:.100})", raw)


def _span(span: Any) -> RawSpan:
    status = span.get("status") or {}
    return RawSpan(
        _id(span.get("traceId")),
        _id(span.get("spanId")),
        _id(span.get("parentSpanId")),
        str(span.get("name") or ""),
        int(span.get("startTimeUnixNano") or 0),
        int(span.get("endTimeUnixNano") or 0),
        int(span.get("flags") or 0),
        status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
        str(status.get("message") or ""),
        _attributes(span.get("attributes")),
        [(str(event.get("name")), _attributes(event.get("attributes"))) for event in _list(span.get("events"))],
        [(_id(link.get("traceId")), _id(link.get("spanId"))) for link in _list(span.get("links"))],
    )


def _log(record: Any) -> RawLog:
    return RawLog(
        _id(record.get("traceId")),
        _id(record.get("spanId")),
        str(record.get("eventName") or ""),
        int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0),
        _value(record.get("body") or {}),
        _attributes(record.get("attributes")),
        xxh3_128_hexdigest(orjson.dumps(record)),
    )


def _list(value: Any) -> list[Any]:
    if value is not None and type(value) is not list:
        raise TypeError("expected a list")
    return value or []


def _id(value: Any) -> str:
    if not value:
        return ""
    return base64.b64decode(value).hex() if value.endswith("=") else str(value.lower())


def _attributes(pairs: Any) -> Attributes:
    return {
        str(pair["key"]): value.get("stringValue") or _value(value)
        for pair in _list(pairs)
        if (value := pair.get("value"))
    }


def _value(value: Any) -> Any:
    if "intValue" in value:
        try:
            return int(value["intValue"])
        except (TypeError, ValueError):
            return None
    if "arrayValue" in value:
        return [_value(item) for item in _list(value["arrayValue"].get("values"))]
    if "kvlistValue" in value:
        return _attributes(value["kvlistValue"].get("values"))
    return value.get("stringValue", value.get("doubleValue", value.get("boolValue")))
