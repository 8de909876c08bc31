"""Exceptions, taken apart and rebuilt without running their own constructors."""

import contextlib
from typing import Any

from headwater.core.safety import text_of
from headwater.replaying.format.classes import fields_of, fill, find_class, name_of

_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"


def error_fields(error: BaseException) -> dict[str, Any]:
    kind = type(error)
    own = {**getattr(error, "__dict__", {})}
    if not isinstance(error, AttributeError | BaseExceptionGroup):  # One holds an object, and the other its args.
        own |= {name: value for name, value in fields_of(error).items() if value is not None}
    fields = {
        "message": text_of(error),
        "args": list(error.args),
        "attributes": {name: value for name, value in own.items() if not name.startswith("_headwater")},
        "$bases": [name_of(base) for base in kind.__mro__[1:] if issubclass(base, BaseException)],
    }
    if name_of(kind) == _VALIDATION_ERROR:
        fields["args"] = [error.title, error.errors(include_url=False)]  # type: ignore[attr-defined]
    return fields if error.__cause__ is None else {**fields, "cause": error.__cause__}


def rebuild_error(name: str, fields: dict[str, Any]) -> BaseException:
    """Of the same class if that is loaded, else of a namesake under its nearest loaded base. The message is kept."""
    for candidate in (name, *fields["$bases"], "builtins:Exception"):
        kind = find_class(candidate, BaseException)
        if kind is None or hasattr(kind, "__del__"):
            continue
        with contextlib.suppress(Exception):
            if candidate == name and text_of(error := _instance(kind, fields)) == fields["message"]:
                return error
        with contextlib.suppress(Exception):
            return _instance(_namesake(name, kind, fields["message"]), fields)
    return Exception(fields["message"])


def _namesake(name: str, base: type, message: str) -> type:
    module, _, qualname = name.partition(":")
    return type(qualname.rpartition(".")[2], (base,), {"__module__": module, "__str__": lambda _: message})


def _instance(kind: Any, fields: dict[str, Any]) -> BaseException:
    args = fields["args"]
    if name_of(kind) == _VALIDATION_ERROR:
        error: BaseException = kind.from_exception_data(*args)
    else:
        base: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error = base.__new__(kind, *args)
        base.__init__(error, *args)
        fill(error, fields["attributes"])
    if isinstance(cause := fields.get("cause"), BaseException):
        error.__cause__ = cause
    return error
