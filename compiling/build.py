"""Compile the modules in `modules.txt` with mypyc, and the C in `kafka/wire/native`, for `headwater_pipeline.compiled`.

python compiling/build.py [DIRECTORY]

MYPYC_OPT_LEVEL=0 builds sooner, and the result runs slower.
"""

import ast
import json
import os
import re
import shutil
import sys
import sysconfig
import zlib
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "headwater_schemas": HERE.parent / "schemas",
    "headwater_processors": HERE.parent / "processors",
    "headwater_pipeline": HERE.parent / "pipeline",
}
TARGET = PACKAGES["headwater_pipeline"] / "headwater_pipeline" / "_compiled"
_C_SOURCES = Path("headwater_pipeline/kafka/wire/native/c")
_GROUP = "headwater_compiled"
_FLAGS = [
    f"-O{os.environ.get('MYPYC_OPT_LEVEL', '2')}",
    # A fused multiply and add rounds differently from Python, and a replay must give the same outputs either way.
    "-ffp-contract=off",
    "-Wno-error",
    f"-I{HERE}",
]


def modules() -> list[str]:
    return [line for line in (HERE / "modules.txt").read_text().splitlines() if line and not line.startswith("#")]


def build(target: Path) -> None:
    paths = [f"{module.replace('.', '/')}.py" for module in modules()]
    with TemporaryDirectory() as directory, chdir(directory):
        for package, parent in PACKAGES.items():
            shutil.copytree(parent / package, package, ignore=shutil.ignore_patterns("__pycache__", TARGET.name))
        inputs = [*_with_imports(paths), *sorted(path.as_posix() for path in _C_SOURCES.iterdir())]
        sources = {path: zlib.crc32(Path(path).read_bytes()) for path in inputs}
        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        built = {name: Path("lib", name.replace(".", "/") + suffix) for name in _compile(paths)}
        # Unlinked, not written over: a running process has the old files mapped.
        for old in target.glob("headwater_*"):
            old.unlink()
        target.mkdir(exist_ok=True)
        for name, path in built.items():
            shutil.copy(path, target / f"{name}{suffix}")
    (target / "manifest.json").write_text(json.dumps({"modules": list(built), "sources": sources}, indent=1))


def _with_imports(paths: list[str]) -> list[str]:
    """Compiled code has the constants and types of what it imports built in, so a change there outdates it too."""
    found = set(paths)
    for path in paths:
        for node in ast.walk(ast.parse(Path(path).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                stem = (node.module or "").replace(".", "/")
                found |= {f"{stem}.py", f"{stem}/__init__.py", *(f"{stem}/{each.name}.py" for each in node.names)}
    return sorted(filter(os.path.isfile, found))


def _compile(paths: list[str]) -> list[str]:
    from mypyc.build import mypycify
    from setuptools import Extension, setup

    extensions = mypycify([f"--config-file={HERE / 'mypy.ini'}", *paths], group_name=_GROUP, debug_level="0")
    extensions.insert(0, Extension("headwater_pipeline.kafka.wire.native._native", [str(_C_SOURCES / "module.c")]))
    for extension in extensions:
        extension.extra_compile_args = [*extension.extra_compile_args, *(_FLAGS if os.name == "posix" else [])]
    if os.name == "posix":
        _add_shortcuts(Path("build", f"__native_{_GROUP}.c"))
    setup(ext_modules=extensions, packages=[], script_args=["--quiet", "build_ext", "--build-lib=lib", "--parallel=2"])
    return [extension.name for extension in extensions]


def _add_shortcuts(generated: Path) -> None:
    """After mypyc's own includes, which declare the names that the shortcuts replace."""
    code, count = re.subn(r'#include "__native_internal.*\n', r'\g<0>#include "shortcuts.h"\n', generated.read_text())
    if count != 1:
        sys.exit("this version of mypyc lays out its C in another way")
    generated.write_text(code)


if __name__ == "__main__":
    build(Path(sys.argv[1]).resolve() if sys.argv[1:] else TARGET)
