"""Run a hook once a module has been imported, without importing it ourselves."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from headwater.core.safety import harmless

Hook = Callable[[ModuleType], object]

_waiting: dict[str, list[Hook]] = {}


def when_imported(name: str, hook: Hook) -> None:
    """Call `hook(module)` now if the module is loaded, else right after it loads. Its failure is only logged."""
    if (module := sys.modules.get(name)) is not None:
        harmless(hook)(module)
        return
    _waiting.setdefault(name, []).append(harmless(hook))
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder(threading.local):
    asking = False  # Other tools' finders also ask everyone else, which would come back here.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or self.asking:
            return None
        self.asking = True
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.asking = False
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs, and leaves no trace on it."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for hook in _waiting.pop(self._spec.name, []):
            hook(sys.modules.get(self._spec.name, module))


_finder = _Finder()
