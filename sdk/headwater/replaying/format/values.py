"""Python values as readable JSON that keeps their types.

What JSON lacks is `{"$": kind, "value": ...}`, with `"$class"` where there is one. Decoding imports nothing and calls
no constructor that a recording names: it fills in the fields of a class that the application has loaded.
"""

import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import ipaddress
import json
import math
import pathlib
import re
import types
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any

from headwater.core.safety import text_of
from headwater.replaying.format import library_values
from headwater.replaying.format.classes import fields_of, fill, find_class, is_mere_data, name_of
from headwater.replaying.format.raised import error_fields, rebuild_error

MAX_DEPTH = 48
MAX_OBJECTS = 100_000

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    float: float,
    complex: complex,
    decimal.Decimal: decimal.Decimal,
    fractions.Fraction: fractions.Fraction,
    uuid.UUID: uuid.UUID,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    ipaddress.IPv4Address: ipaddress.IPv4Address,
    ipaddress.IPv6Address: ipaddress.IPv6Address,
    pathlib.PurePosixPath: pathlib.PurePosixPath,
    pathlib.PureWindowsPath: pathlib.PureWindowsPath,
    type(pathlib.Path()): pathlib.Path,
}
_COLLECTIONS = (tuple, set, frozenset, collections.deque)
_MAPPINGS = (collections.OrderedDict, collections.Counter)
_BUILT_IN_BASES = (dict, list, tuple, str, int, float)


class Unrecorded:
    """Stands in for a value that could not be rebuilt. It prints as the original did."""

    def __init__(self, kind: str, text: str) -> None:
        self._kind, self._text = kind, text

    def __repr__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(
            f"this {self._kind} was recorded as text or its class is not imported, so it has no {name!r}: "
            "import the class, supply the value with ToolResult, or name the tool in replay(live=...)"
        )


def encode(value: object, *, as_input: bool = False) -> Any:
    """A copy made of JSON's types. An input is only compared, so of a client or the like it keeps just the surface."""
    return _Encoder(as_input).encode(value)


def _tagged(kind: str, value: Any, owner: type | None = None) -> dict[str, Any]:
    return {"$": kind, **({"$class": name_of(owner)} if owner else {}), "value": value}


def _as_text(value: object) -> dict[str, Any]:
    return _tagged("text", _ADDRESS.sub("", text_of(value))[:100_000], type(value))


class _Encoder:
    def __init__(self, as_input: bool) -> None:
        self._as_input = as_input
        self._ancestors: list[int] = []
        self._objects_left = MAX_OBJECTS

    def encode(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (str, bool, int) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._ancestors or len(self._ancestors) > MAX_DEPTH or self._objects_left < 0:
            return _tagged("text", f"<{kind.__name__}>", kind)
        self._ancestors.append(id(value))
        try:
            encoded = self._container(value)
            return (self._scalar(value) or self._instance(value)) if encoded is None else encoded
        except Exception:
            return _as_text(value)
        finally:
            self._ancestors.pop()

    def _container(self, value: Any) -> Any:
        kind = type(value)
        if kind is list:
            return [self.encode(item) for item in value]
        if kind is dict:
            if "$" not in value and all(type(key) is str for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return _tagged("dict", [[self.encode(key), self.encode(item)] for key, item in value.items()])
        if kind in _COLLECTIONS:
            items = self.encode(list(value))
            return _tagged(kind.__name__, sorted(items, key=json.dumps) if kind in (set, frozenset) else items)
        if kind in _MAPPINGS:
            return _tagged(kind.__name__, self.encode(dict(value)))
        if kind is collections.defaultdict:
            return {**_tagged("defaultdict", self.encode(dict(value))), "$factory": _factory_name(value)}
        return _tagged("SimpleNamespace", self.encode(vars(value))) if kind is types.SimpleNamespace else None

    def _scalar(self, value: Any) -> Any:
        kind = type(value)
        if kind in _FROM_TEXT:
            return _tagged(kind.__name__, str(value))
        if kind is datetime.datetime:
            zone = getattr(value.tzinfo, "key", None)
            return {**_tagged("datetime", value.isoformat()), **({"$zone": zone} if zone else {})}
        if kind is datetime.timedelta:
            return _tagged("timedelta", [value.days, value.seconds, value.microseconds])
        if kind in (bytes, bytearray):
            try:
                return _tagged(kind.__name__, value.decode())
            except UnicodeDecodeError:
                return {"$": kind.__name__, "$base64": base64.b64encode(value).decode()}
        return _tagged("enum", self.encode(value.value), kind) if isinstance(value, enum.Enum) else None

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        self._objects_left -= 1
        if isinstance(value, BaseException):
            return _tagged("exception", {key: self.encode(item) for key, item in error_fields(value).items()}, kind)
        if known := library_values.take_apart(value):
            return _tagged(known[0], self.encode(known[1]), kind)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return _tagged("namedtuple", self.encode(dict(zip(kind._fields, value, strict=True))), kind)
        if base := next((base for base in _BUILT_IN_BASES if isinstance(value, base)), None):
            plain = str.__str__(value) if base is str else base(value)
            return {**_tagged("subclass", self.encode(plain), kind), "fields": self.encode(fields_of(value))}
        if not is_mere_data(kind) or isinstance(value, type) or not _has_only_fields(kind):
            return _as_text(value)
        fields = fields_of(value)
        if self._as_input and not (dataclasses.is_dataclass(kind) or hasattr(kind, "__attrs_attrs__")):
            fields = {
                key: item for key, item in fields.items() if key[0] != "_" and isinstance(item, str | int | float)
            }
        return _tagged("object", self.encode(fields), kind)


def _factory_name(value: collections.defaultdict[Any, Any]) -> str | None:
    return next((name for name, factory in _FACTORIES.items() if factory is value.default_factory), None)


def _has_only_fields(kind: type) -> bool:
    """False for a class with state of its own in C."""
    try:
        object.__new__(kind)
    except TypeError:
        return False
    return True


def decode(data: Any) -> Any:
    """A new copy of what was encoded. A value whose class is not loaded comes as `Unrecorded`."""
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "$" not in data:
        return {key: decode(item) for key, item in data.items()}
    value = decode(data.get("value"))
    try:
        return _rebuild(data, value)
    except Exception:
        return Unrecorded(str(data.get("$class", data["$"])), str(value))


def _rebuild(data: dict[str, Any], value: Any) -> Any:
    tag = data["$"]
    if tag in _SIMPLE:
        return _SIMPLE[tag](value)
    if tag in ("bytes", "bytearray"):
        raw = base64.b64decode(data["$base64"]) if "$base64" in data else value.encode()
        return raw if tag == "bytes" else bytearray(raw)
    if tag == "datetime":
        moment = datetime.datetime.fromisoformat(value)
        return moment.astimezone(zoneinfo.ZoneInfo(data["$zone"])) if "$zone" in data else moment
    if tag == "defaultdict":
        return collections.defaultdict(_FACTORIES.get(data["$factory"]), value)
    if tag == "exception":
        return rebuild_error(data["$class"], value)
    kind = None if tag == "text" else find_class(data["$class"])
    if kind is None:
        raise LookupError(data["$class"])
    return _rebuild_instance(tag, kind, value, decode(data.get("fields", {})))


def _rebuild_instance(tag: str, kind: Any, value: Any, fields: dict[str, Any]) -> Any:
    if tag == "enum" and issubclass(kind, enum.Enum):
        return kind(value) if issubclass(kind, enum.Flag) else next(each for each in kind if each.value == value)
    if tag == "namedtuple" and not hasattr(kind, "__del__"):
        return tuple.__new__(kind, [value[name] for name in kind._fields])
    if tag not in ("object", "subclass"):
        return library_values.put_together(tag, kind, value)
    if not is_mere_data(kind):
        raise TypeError(kind)
    if tag == "object":
        instance, fields = object.__new__(kind), value
    else:
        base: Any = next(base for base in _BUILT_IN_BASES if issubclass(kind, base))
        instance = base.__new__(kind, value)
        if base in (dict, list):
            base.__init__(instance, value)
    fill(instance, fields)
    return instance


_FACTORIES: dict[str, Any] = {kind.__name__: kind for kind in (list, dict, set, int, float, str)}
_SIMPLE: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: parse for kind, parse in _FROM_TEXT.items()},
    **{kind.__name__: kind for kind in (*_COLLECTIONS, *_MAPPINGS, dict)},
    "PosixPath": pathlib.Path,
    "WindowsPath": pathlib.Path,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "SimpleNamespace": lambda fields: types.SimpleNamespace(**fields),
}
