"""The compiled modules give what their source gives, and are used only when they are sure to."""

import json
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.simulator import simulate
from headwater_pipeline.compiled import DIRECTORY
from tests.support.processes import headwater
from tests.support.traces import TRUTH, capture, chat, mutate, request

ROOT = Path(__file__).parents[2]
# What is used, with the compiled files in the given directory.
PROBE = """
import sys, pathlib, headwater_pipeline.compiled as compiled
compiled.DIRECTORY = pathlib.Path(sys.argv[1])
exec(sys.argv[2])
why_not = compiled.use_compiled()
from headwater_processors.runs import folding
print(compiled.is_compiled(), type(folding.fold).__name__, why_not)
"""

pytestmark = pytest.mark.skipif(not (DIRECTORY.exists() or os.environ.get("CI")), reason="nothing has been compiled")


def probe(directory, first="", **env):
    command = [sys.executable, "-c", PROBE, directory, first]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | env).stdout.strip()


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DIRECTORY, tmp_path / "compiled")


def test_the_compiled_modules_are_used():
    assert probe(DIRECTORY) == "True builtin_function_or_method None"


def test_asking_again_with_other_arguments_does_not_report_plain_python():
    first = "compiled.use_compiled(unused=('headwater_processors.drift',))"
    assert probe(DIRECTORY, first) == "True builtin_function_or_method None"


def test_plain_python_is_used_when_asked_for_or_nothing_was_built(tmp_path):
    assert probe(DIRECTORY, HEADWATER_COMPILED="0") == "False function HEADWATER_COMPILED is 0"
    assert probe(tmp_path).startswith("False function nothing was compiled")


def test_code_is_not_used_once_a_source_that_it_depends_on_has_changed(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    manifest["sources"]["headwater_schemas/limits.py"] += 1
    (copy / "manifest.json").write_text(json.dumps(manifest))
    assert probe(copy).startswith("False function headwater_schemas/limits.py has changed")


def test_compiled_and_plain_modules_are_never_mixed(copy):
    assert probe(copy, "import headwater_processors.runs").endswith("was already imported")
    next(copy.glob("headwater_compiled*")).write_bytes(b"damaged")
    assert probe(copy).startswith("False function the compiled code cannot be loaded")
    next(copy.glob("headwater_compiled*")).unlink()
    assert probe(copy).startswith("False function the compiled code is for another Python")


def test_a_wheel_is_built_by_the_mypy_that_is_tested():
    (locked,) = [line for line in (ROOT / "requirements.lock").read_text().splitlines() if line.startswith("mypy==")]
    assert f'"{locked}"' in (ROOT / "compiling/hook.py").read_text()


def test_analyze_prints_the_same_either_way(tmp_path):
    kinds = ("two_incidents", "bad_canary", "reroute", "hiccups")
    events = [each for kind in kinds for each in simulate(kind, 5, 300, team="large", project=kind).events]
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    compiled, plain = (
        headwater("analyze", tmp_path / "events.jsonl", "--json", env={"HEADWATER_COMPILED": flag}).stdout
        for flag in "10"
    )
    assert "agent_drift" in {each["code"] for each in json.loads(compiled)["findings"]}
    assert compiled == plain


def test_damaged_spans_are_read_the_same_either_way(tmp_path):
    """Compiled code checks types and converts numbers where Python does not."""
    chance = random.Random(0)

    def mutate_text(value):
        with suppress(KeyError, ValueError):
            if value["stringValue"].startswith(("{", "[")):
                mutate(inner := json.loads(value["stringValue"]), chance)
                value["stringValue"] = json.dumps(inner)
        return value

    bodies = [json.loads(line, object_hook=mutate_text) for name in sorted(TRUTH) for line in capture(name)]
    for body in bodies:
        mutate(body, chance)
    bodies += [json.loads(request(chat(0, 1, **{f"{edge}TimeUnixNano": "9" * 400}))) for edge in ("start", "end")]
    (tmp_path / "spans.jsonl").write_text("".join(json.dumps(body) + "\n" for body in bodies))
    compiled, plain = (
        headwater("analyze", tmp_path / "spans.jsonl", "--json", env={"HEADWATER_COMPILED": flag}) for flag in "10"
    )
    assert "Traceback" not in compiled.stderr
    assert json.loads(compiled.stdout) == json.loads(plain.stdout)


def test_a_check_without_a_webhook_loads_no_http_client():
    """That would double the time that it takes to start."""
    program = "import sys, headwater_pipeline.cli.check; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
