import json
import random

import pytest

from headwater_pipeline.cli.main import COMMANDS, main

START = 1802260800


def call(second, **fields):
    tool = {"type": "tool_call", "tool": "search", "args_hash": "h", "status": "error"}
    return json.dumps({"ts": START + second, "agent": "a", "run_id": "r"} | tool | fields)


@pytest.fixture
def analyze(tmp_path, capsys):
    def run(*files, flags=()):
        for index, lines in enumerate(files):
            (tmp_path / str(index)).write_text("\n".join(lines))
        code = main(["analyze", *(str(tmp_path / str(index)) for index in range(len(files))), "--json", *flags])
        printed = capsys.readouterr()
        return code, json.loads(printed.out), printed.err

    return run


def test_order_and_division_into_files_change_nothing(analyze):
    lines = [call(second) for second in range(3)] + [call(9, type="run_end")]
    code, report, _ = analyze(lines)
    assert (code, [each["code"] for each in report["findings"]]) == (1, ["retry_loop"])
    random.Random(1).shuffle(lines)
    assert analyze(lines[:2], lines[2:])[1] == report


def test_the_clock_stops_at_now(analyze):
    code, report, _ = analyze([call(second) for second in range(3)], flags=["--now", str(START + 1)])
    assert (code, report["events"], report["ignored"], report["findings"]) == (0, 2, 1, [])


def test_bad_lines_are_named_and_a_file_of_nothing_else_is_an_error(analyze):
    code, report, errors = analyze([call(0), "junk"])
    assert (code, report["events"], report["rejected"], "line 2: not JSON" in errors) == (0, 1, 1, True)
    assert analyze(["junk"])[0] == 2


@pytest.mark.parametrize("arguments", [["analyze", "missing"], ["analyze", "-", "--now", "noon"], ["worker"]])
def test_a_command_that_cannot_run_says_why(arguments, capsys):
    assert main(arguments) == 2
    assert capsys.readouterr().err.startswith(f"headwater {arguments[0]}: ")


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - {"run"}))
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as ended:
        main([name, "--help"])
    assert (ended.value.code, f"headwater {name}" in capsys.readouterr().out) == (0, True)
