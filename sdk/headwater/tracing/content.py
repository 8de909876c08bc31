"""Stand-ins for prompts, arguments and results: a hash and a size, and the text only when content is on."""

from collections.abc import Callable
from typing import Any

import orjson

from headwater.core.safety import harmless, text_of
from headwater.delivery import client
from headwater.delivery.encoding import plain, short_hash

MAX_CONTENT_BYTES = 96 * 1024
BYTES_PER_TOKEN = 4

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


def canonical(value: object) -> bytes:
    """Bytes that are equal for equal values, in any process and whatever the order of keys."""
    try:
        return orjson.dumps(value, default=_comparable, option=_OPTIONS)
    except TypeError:
        return orjson.dumps(plain(value), option=_OPTIONS)


def _comparable(value: Any) -> object:
    kind: Any = type(value)
    if isinstance(value, set | frozenset):
        return sorted(map(text_of, value))
    if isinstance(value, tuple):
        return list(value)
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__:
        # Its text would be an address, which differs between equal objects and is reused by unequal ones.
        fields = getattr(value, "__dict__", {})
        return [kind.__name__, {name: item for name, item in fields.items() if isinstance(item, str | int | float)}]
    return text_of(value)


@harmless
def describe(name: str, value: object, as_text: Callable[[], str] | None = None) -> dict[str, Any]:
    """The fields `<name>_hash` and `<name>_bytes`, and `<name>_text` if content is on."""
    data = canonical(value)
    fields: dict[str, Any] = {f"{name}_hash": short_hash(data), f"{name}_bytes": len(data)}
    if as_text and client.settings().content:
        fields[f"{name}_text"] = harmless(as_text)()
    elif client.settings().content:
        text = text_of(value).encode() if isinstance(value, str) else data
        fields[f"{name}_text"] = text[:MAX_CONTENT_BYTES].decode(errors="ignore")
    return fields
