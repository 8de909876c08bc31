"""Installed outside the checkout, the product has everything that it needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support.processes import free_port, running, wait_for

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], check=True)


@pytest.mark.servers
def test_the_demo_runs_from_a_wheel_with_only_its_own_dependencies(tmp_path, monkeypatch):
    # Optimising takes minutes on a busy machine, and the other tests run the optimised build.
    monkeypatch.setenv("MYPYC_OPT_LEVEL", "0")
    uv("build", "--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    (wheel,) = tmp_path.glob("*.whl")
    uv("pip", "install", "--python", tmp_path / "venv", "--constraint", ROOT / "requirements.lock", wheel)
    why_not = "from headwater_pipeline.compiled import use_compiled; print(use_compiled())"
    answer = subprocess.run([tmp_path / "venv/bin/python", "-c", why_not], capture_output=True, text=True, cwd=tmp_path)
    assert answer.stdout == "None\n" or not (os.environ.get("CI") or shutil.which("cc"))
    with running([tmp_path / "venv/bin/headwater", "demo", "--port", free_port()], cwd=tmp_path) as demo:
        wait_for(lambda: "ALERT" in demo.output() or demo.poll() is not None, 200)
        assert demo.poll() is None
