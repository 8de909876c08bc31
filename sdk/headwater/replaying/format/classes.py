"""Name a class in a recording, and find it again among those already loaded. Nothing is ever imported."""

import sys
from collections.abc import Iterator
from pathlib import Path


def module_name(name: str) -> str:
    """The name under which a test would import the module. That differs for the running script."""
    if name not in ("__main__", "__mp_main__"):
        return name
    main = sys.modules.get(name)
    if spec := getattr(main, "__spec__", None):
        return str(spec.name)
    return Path(getattr(main, "__file__", None) or name).stem


def name_of(kind: type) -> str:
    return f"{module_name(kind.__module__)}:{kind.__qualname__}"


def find_class(name: str, base: type = object) -> type | None:
    module, _, qualname = name.partition(":")
    found: object = sys.modules.get(module)
    for part in qualname.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # A module's `__getattr__` could import.
    if isinstance(found, type):
        return found if issubclass(found, base) else None
    # It was defined in a function or in the running script, or its package is imported from another directory.
    leaf = module.rpartition(".")[2]
    namesakes = [
        kind
        for kind in _subclasses(base)
        if kind.__qualname__ == qualname and module_name(str(kind.__module__)).rpartition(".")[2] == leaf
    ]
    return namesakes[-1] if namesakes else None


def _subclasses(base: type) -> Iterator[type]:
    queue, seen = [base], set()
    for kind in queue:
        children: list[type] = type.__subclasses__(kind)
        for child in children:
            if id(child) not in seen:
                seen.add(id(child))
                queue.append(child)
                yield child


def is_mere_data(kind: type) -> bool:
    """Whether an instance can be made by filling in its fields, with no effect on anything else."""
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return not hasattr(kind, "__del__") and not is_standard


def fields_of(value: object) -> dict[str, object]:
    slots = (name for kind in type(value).__mro__ for name, member in vars(kind).items() if _is_slot(name, member))
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


def fill(target: object, fields: dict[str, object]) -> None:
    """Set fields without running a setter."""
    for name, value in fields.items():
        member = getattr(type(target), name, None)
        if _is_slot(name, member):
            member.__set__(target, value)  # type: ignore[union-attr]
        elif hasattr(target, "__dict__"):
            vars(target)[name] = value


def _is_slot(name: str, member: object) -> bool:
    return type(member).__name__ == "member_descriptor" and not name.startswith("__")
