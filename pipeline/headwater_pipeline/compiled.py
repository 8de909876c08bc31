"""Use the compiled copies of the busiest modules, if the installation built them.

Only Headwater's own processes do. A program that imports the packages gets plain Python, which can be subclassed
and patched, and does not enforce its annotations.
"""

import importlib
import importlib.util
import json
import os
import sys
import zlib
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from pathlib import Path

DIRECTORY = Path(__file__).with_name("_compiled")


class _Finder:
    def __init__(self, files: dict[str, Path]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self._files[name]) if name in self._files else None


@cache
def use_compiled(unused: tuple[str, ...] = ()) -> str | None:
    """Call before the detectors are imported. Returns None, or why plain Python is used.

    Each module is imported now, to be sure that it loads, except those in the packages that are `unused`.
    """
    if is_compiled():
        return None
    if os.environ.get("HEADWATER_COMPILED") == "0":
        return "HEADWATER_COMPILED is 0"
    try:
        manifest = json.loads((DIRECTORY / "manifest.json").read_bytes())
    except (OSError, ValueError):
        return "nothing was compiled when Headwater was installed, which needs a C compiler and Python's headers"
    files = {name: DIRECTORY / f"{name}{EXTENSION_SUFFIXES[0]}" for name in manifest["modules"]}
    if not all(path.exists() for path in files.values()):
        return "the compiled code is for another Python: install Headwater again"
    if changed := next((path for path, checksum in manifest["sources"].items() if _checksum(path) != checksum), None):
        return f"{changed} has changed since it was compiled: run `make install`"
    if imported := next((name for name in files if name in sys.modules), None):
        return f"{imported} was already imported"
    return _load(files, unused)


def is_compiled() -> bool:
    return any(isinstance(finder, _Finder) for finder in sys.meta_path)


def _checksum(path: str) -> int | None:
    package, _, rest = path.partition("/")
    spec = importlib.util.find_spec(package)
    try:
        return zlib.crc32((Path(spec.origin).parent / rest).read_bytes()) if spec and spec.origin else None
    except OSError:
        return None


def _load(files: dict[str, Path], unused: tuple[str, ...]) -> str | None:
    """Compiled modules call each other directly, so it is all of them or none."""
    finder, before = _Finder(files), set(sys.modules)
    sys.meta_path.insert(0, finder)
    try:
        for name in files:
            if not name.startswith(unused):
                importlib.import_module(name)
    except Exception as error:
        sys.meta_path.remove(finder)
        for name in set(sys.modules) - before:
            if name.startswith("headwater_"):
                del sys.modules[name]
        return f"the compiled code cannot be loaded: {error}"
    return None
