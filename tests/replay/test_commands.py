import ast
import json
import shutil
from pathlib import Path

import pytest

import headwater
from headwater.core.record_policy import parse_policy
from headwater.replaying.commands import main
from headwater.replaying.format.joining import join_events

double = headwater.tool("double")(lambda number: number * 2)


def test_diff_shows_the_first_and_every_change_but_not_a_new_order(tmp_path, ask, capsys):
    for name, numbers, prompt in [("a", (1, 2), "x"), ("same", (2, 1), "x"), ("b", (1, 3, 4), "y")]:
        with headwater.record(tmp_path / f"{name}.json"):
            list(map(double, numbers))
            ask(prompt)
    assert not headwater.diff(tmp_path / "a.json", tmp_path / "same.json")
    assert main(["diff", str(tmp_path / "a.json"), str(tmp_path / "b.json"), "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert [(each["a"], each["b"]) for each in found["changes"]] == [(2, 2), (None, 3), (3, 4)]
    assert "+input.number: 3" in found["first"]["diff"]
    assert main(["show", str(tmp_path / "none.json")]) == 2 and "cannot read" in capsys.readouterr().err


def test_recorded_text_stays_text_in_a_written_test(path, tmp_path):
    trap = "\"\"\"'''\r\ninjected()\x00\u2028\\"
    with headwater.run(run_id=trap), headwater.record(path), headwater.agent(trap):
        headwater.tool(trap)(lambda: trap)()
    document = json.loads(path.read_text())
    document |= {"entry": {"module": trap, "name": trap}, "program": {"script": trap, "args": [trap]}}
    path.write_text(json.dumps(document | {"error": {"$class": trap}, "recorded_at": trap}))
    written = headwater.write_test(path, tmp_path / "out")
    assert "injected" not in {getattr(node, "id", None) for node in ast.walk(ast.parse(written.test.read_text()))}
    assert written.test.parent == written.fixture.parent == tmp_path / "out"
    with pytest.raises(FileExistsError):
        headwater.write_test(path, tmp_path / "out")


def test_the_launcher_records_failed_runs_only(events, models, tmp_path):
    shutil.copy(Path(__file__).parent / "apps" / "shop.py", tmp_path)
    events.python("-m", "headwater", "run", "--record", "failed", "shop.py", 1, 7, **models.environment)
    good, bad = (event["run_id"] for event in events("run_end"))
    assert {event["run_id"] for event in events("recording")} == {bad}
    assert headwater.load_recording(bad).entry["args"] == [7]
    with pytest.raises(headwater.RecordingError, match="no recording"):
        headwater.load_recording(good)


def test_a_script_with_no_run_becomes_a_test_that_runs_it(events):
    program = events.program("import sys, headwater\nprint(headwater.tool(len)(sys.argv[1]))\nsys.exit(0)")
    events.python(program, "abc")
    assert events("recording") == []
    events.python("-m", "headwater", "run", "--record", program, "abc")
    events.python("-m", "headwater", "replay", "test", events.one("run_end")["run_id"])
    assert "1 passed" in events.python("-m", "pytest", "-q").stdout


def test_sampling_takes_its_share():
    assert 150 < sum(parse_policy("10%").chooses(str(number)) for number in range(2000)) < 250
    with pytest.raises(ValueError, match="share"):
        parse_policy("7")


def test_processes_are_joined_and_losses_noticed(events):
    worker = events.program("import headwater\nwith headwater.agent('remote'):\n    headwater.tool(len)('x' * 250_000)")

    @headwater.tool
    def delegate():
        return events.python(worker, HEADWATER_CONTEXT=headwater.context()).stderr

    with headwater.record() as recording, headwater.run() as run:
        assert delegate() == ""
        double(1)
    assert recording.run_id == run.run_id
    made = [(each.name, each.agent, each.parent, each.process) for each in recording.decisions]
    assert made == [("delegate", None, None, 1), ("len", "remote", 1, 2), ("double", None, None, 1)]
    parts = events("recording")
    assert join_events(run.run_id, parts[::-1] * 2) == headwater.load_recording(run.run_id)
    for lost in range(len(parts)):
        assert join_events(run.run_id, parts[:lost] + parts[lost + 1 :]).gaps


def test_a_wrapped_object_becomes_a_test_that_checks_its_result(events):
    program = events.program("""
        import headwater

        class Agent:
            def invoke(self, text):
                return {"length": headwater.tool(len)(text)}

        agent = headwater.wrap(Agent(), "run.json")
        if __name__ == "__main__":
            agent.invoke("abc")
    """)
    events.python(program)
    written = headwater.write_test(program.with_name("run.json"), program.parent, name="length")
    assert "result = session.resume(app.agent.invoke)" in written.test.read_text()
    assert "1 passed" in events.python("-m", "pytest", "-q").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recording_that_an_editor_saved_is_read(path, encoding):
    with headwater.record(path) as recording:
        double("é")
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert headwater.load_recording(path).decisions == recording.decisions
