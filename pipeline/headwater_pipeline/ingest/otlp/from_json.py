"""OTLP's JSON encoding, and the variants that generic protobuf printers write: snake_case, base64 ids, enum names."""

import base64
import json
import re
from typing import Any

import orjson

from headwater_pipeline.ingest.otlp.raw import MAX_REQUEST_SPANS, Attributes, Batch, RawSpan, TooLarge, Unreadable

_WRONG_SHAPE = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError)
_SNAKE = re.compile(r"_([a-z])")


def read_json(body: bytes) -> list[Batch]:
    """Raises ValueError if the request is broken. A broken span costs only itself."""
    # An attribute takes 17 bytes for each bracket. Millions of denser ones would only fill memory.
    if len(body) > 2**21 and body.count(b"{") + body.count(b"[") > max(10**6, len(body) // 12):
        raise TooLarge
    request = _load(body)
    if not isinstance(request, dict):
        raise ValueError("an OTLP request is a JSON object with resourceSpans")
    try:
        if "resource_spans" in request:
            request = _camel_case(request)
        if request and not request.keys() & {"resourceSpans", "batches"}:
            raise KeyError("resourceSpans")
        batches, total = [], 0
        # Grafana Tempo's downloads call them batches.
        for group in request.get("resourceSpans") or request.get("batches") or ():
            resource = _attributes((group.get("resource") or {}).get("attributes"))
            for part in group.get("scopeSpans") or group.get("instrumentationLibrarySpans") or ():
                scope = (part.get("scope") or part.get("instrumentationLibrary") or {}).get("name") or ""
                spans = _list(part.get("spans"))
                if (total := total + 1 + len(spans)) > MAX_REQUEST_SPANS:
                    raise TooLarge
                batches.append(Batch(resource, str(scope), [_span(span) for span in spans]))
    except TooLarge:
        raise
    except _WRONG_SHAPE:
        raise ValueError("not an OTLP trace request: expected lists at resourceSpans[].scopeSpans[].spans") from None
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


def _span(span: Any) -> RawSpan | Unreadable:
    try:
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
    except _WRONG_SHAPE as error:
        try:
            # Copied, because each result of orjson takes at least 4 KiB.
            raw = bytes(memoryview(orjson.dumps(span)))
        except orjson.JSONEncodeError:
            return Unreadable("a span is nested too deeply", b"")
        return Unreadable(f"a span has a field of the wrong type ({error!s:.100})", raw)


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
