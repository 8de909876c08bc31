"""Build the environments in which the frameworks are tested: `python -m tests.frameworks.environments [NAME...]`.

To move to newer releases, in tests/frameworks/requirements:

    uv pip compile NAME.in --upgrade --python-version 3.11 --no-annotate --no-header -o NAME.lock
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[2]
LOCKS = {path.stem: path for path in sorted((Path(__file__).parent / "requirements").glob("*.lock"))}


def _python(name):
    return ROOT / ".venvs" / name / "bin" / "python"


def _stamp(name):
    return ROOT / ".venvs" / name / "lock.sha256"


def _digest(name):
    return hashlib.sha256(LOCKS[name].read_bytes()).hexdigest()


def _is_built(name):
    return _python(name).exists() and _stamp(name).exists() and _stamp(name).read_text() == _digest(name)


def python_of(name):
    """That environment's interpreter. Without it the calling test is skipped, or fails in CI."""
    if not _is_built(name):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the {name} environment is missing or out of date: run `python -m tests.frameworks.environments`")
    return str(_python(name))


def build(name):
    if _is_built(name):
        return
    uv = find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--clear", "--python", sys.executable, _stamp(name).parent], check=True)
    # The SDK is editable, so that a change to it needs no rebuild.
    packages = ["-r", LOCKS[name], "-e", ROOT / "sdk"]
    subprocess.run([uv, "pip", "install", "-q", "--no-deps", "--python", _python(name), *packages], check=True)
    _stamp(name).write_text(_digest(name))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(LOCKS):
        sys.exit(f"no environment is called {', '.join(sorted(unknown))}; there are {', '.join(LOCKS)}")
    for each in sys.argv[1:] or LOCKS:
        build(each)
        print(f"{each}: {_python(each)}")
