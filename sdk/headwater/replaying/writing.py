"""Write a pytest file that replays a recording. What was recorded enters it only as literals, comments and names."""

import json
import keyword
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from headwater.replaying.format.matching import printable
from headwater.replaying.format.recordings import Recording
from headwater.replaying.format.sources import Source, load_recording
from headwater.replaying.format.summaries import error_class, outline
from headwater.replaying.record.sinks import file_stem

MAX_LISTED = 40

# A type tag, a placeholder, a UUID or a time: with one of these, a result may not equal itself from run to run.
_UNSTEADY = re.compile(r'"\$"|\[redacted:|[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}|\d\d:\d\d:\d\d')
_KEY_VARIABLES = {"chat": "OPENAI_API_KEY", "responses": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}


@dataclass(frozen=True)
class WrittenTest:
    test: Path
    fixture: Path
    # False if the recording does not say how to start the application. The test then fails until it is told.
    runnable: bool


def write_test(
    source: Source,
    out: str | os.PathLike[str] = ".",
    *,
    entry: str | None = None,
    name: str | None = None,
    force: bool = False,
) -> WrittenTest:
    """Write `test_NAME.py` and its fixture into the directory `out`, or beside `out` if that ends in `.py`.

    `entry` is the `module:function` that starts the application, if the recording names none or the wrong one.
    Raises RecordingError, ValueError for a bad `entry`, and FileExistsError unless `force` is set.
    """
    recording = load_recording(source)
    out = Path(out)
    stem = file_stem(name or (out.stem if out.suffix == ".py" else f"run_{recording.run_id[:12]}")).removeprefix(
        "test_"
    )
    test = out if out.suffix == ".py" else out / f"test_{stem}.py"
    fixture = test.with_name(f"{stem}.recording.json")
    text, runnable = render_test(recording, stem, entry)
    for path in (test, fixture):
        if path.exists() and not force:
            raise FileExistsError(f"{path} exists already: choose another name, or replace it with --force")
    recording.save(fixture)
    test.write_text(text, encoding="utf-8", errors="backslashreplace")
    return WrittenTest(test, fixture, runnable)


def render_test(recording: Recording, stem: str, entry: str | None = None) -> tuple[str, bool]:
    """The test's text, and whether it starts the application."""
    start = _start_by_function(recording, entry) or _start_by_program(recording)
    imports, setup, call = start or ([], [], "pytest.fail('Call your application here, as it was called then.')")
    keys = sorted({_KEY_VARIABLES[each.via] for each in recording.decisions if each.via in _KEY_VARIABLES})
    acts, checks = _acts_and_checks(recording, call)
    uses_pytest = any("pytest." in line for line in acts)
    lines = [
        '"""A recorded run, replayed with no model. It fails with a diff if the application makes other calls."""',
        "",
        *sorted([*imports, *(["import os"] if keys else [])]),
        "from pathlib import Path",
        "",
        "import headwater",
        *(["import pytest"] if uses_pytest else []),
        "",
        f"# Run {printable(recording.run_id)}, recorded at {printable(recording.recorded_at)}. Its decisions:",
        *_listing(recording),
        f"RECORDING = Path(__file__).with_name({f'{stem}.recording.json'!r})",
        "",
        "",
        f"def test_{stem}(monkeypatch):",
        "    monkeypatch.syspath_prepend(Path.cwd())",
        *(f"    monkeypatch.setenv({key!r}, os.environ.get({key!r}) or 'unused')" for key in keys),
        f"    with headwater.replay(RECORDING{', partial=True' if recording.gaps else ''}) as session:",
        "        # To change a decision: session.cut(at_decision=1, using=headwater.FixedResponse('...'))",
        *(f"        {line}" for line in (*setup, *acts)),
        *(f"    {line}" for line in checks),
    ]
    return "\n".join(lines) + "\n", start is not None


def _listing(recording: Recording) -> list[str]:
    lines = [
        printable(f"#   {each.number}. {f'{each.agent}: ' if each.agent else ''}{each.name}: {outline(each)}")[:118]
        for each in recording.decisions[:MAX_LISTED]
    ]
    more = len(recording.decisions) - MAX_LISTED
    return [*lines, f"#   and {more} more"] if more > 0 else lines


def _acts_and_checks(recording: Recording, call: str) -> tuple[list[str], list[str]]:
    checks = ["assert not session.unused"]
    if any(each.process > 1 for each in recording.decisions):
        checks = ["assert not [decision for decision in session.unused if decision.process == 1]"]
    if recording.gaps:
        note = "# The recording is incomplete, so the application gets to a call that it cannot answer."
        return [
            note,
            "with pytest.raises(headwater.Diverged, match='no answer left|no more of'):",
            f"    {call}",
        ], checks
    if recording.error:
        failure = "The recorded run failed so. Once that is mended, assert what should happen."
        caught = "Exception" if "builtins:Exception" in str(recording.error) else "BaseException"
        checks += [f"# {failure}", f"assert failure.type.__name__ == {error_class(recording.error)!r}"]
        return [f"with pytest.raises({caught}) as failure:", f"    {call}"], checks
    entry = recording.entry or {}
    if call.startswith("session.resume") and "result" in entry and not _UNSTEADY.search(json.dumps(entry["result"])):
        return [f"result = {call}"], [*checks, "assert result == session.recorded_result"]
    if call.startswith("runpy."):
        return ["try:", f"    {call}", "except SystemExit as ending:", "    assert not ending.code"], checks
    return [call], checks


def _is_dotted_name(text: Any) -> bool:
    return isinstance(text, str) and all(
        part.isidentifier() and not keyword.iskeyword(part) for part in text.split(".")
    )


Start = tuple[list[str], list[str], str]  # Imports, lines that prepare, and the call.


def _start_by_function(recording: Recording, given: str | None) -> Start | None:
    held = (recording.entry or {}).get("held", recording.entry) or {}
    module, name = held.get("module"), held.get("name")
    program = recording.program or {}
    script = Path(str(program.get("script", "")))
    if given:
        module, _, name = given.partition(":")
    elif program.get("runs_on_import") and module in (script.stem, program.get("module")):
        return None
    if not (_is_dotted_name(name) and isinstance(module, str) and re.fullmatch(r"[\w.-]+", module)):
        if given:
            raise ValueError(f"the entry point must look like package.module:function, not {given!r}")
        return None
    # The import is inside the replay, so a module that works as it loads calls no model either.
    setup = [f"app = importlib.import_module({module!r})"]
    if script.parent != Path():
        setup.insert(0, f"monkeypatch.syspath_prepend(Path({script.parent.as_posix()!r}).resolve())")
    return ["import importlib"], setup, f"session.resume(app.{name})" if recording.entry else f"app.{name}()"


def _start_by_program(recording: Recording) -> Start | None:
    program = recording.program or {}
    target = program.get("script") or program.get("module")
    if not isinstance(target, str):
        return None
    setup = [f"monkeypatch.setattr('sys.argv', {[target, *map(str, program.get('args') or ())]!r})"]
    if "script" in program:
        setup.append(f"monkeypatch.syspath_prepend(Path({target!r}).resolve().parent)")
    runner = "run_path" if "script" in program else "run_module"
    call = f"runpy.{runner}({target!r}, run_name='__main__')"
    return ["import runpy"], setup, call
