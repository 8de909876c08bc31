import json
import re
import socket
from pathlib import Path

import pytest
import yaml

from headwater_pipeline.cli.main import main

ROOT = Path(__file__).parents[2]
RULES = {"checks": [{"agent": "clerk", "capability": "invoice", "heartbeat": {"every": "15m"}}]}
EVENT = {"ts": "2026-03-02T09:00:00Z", "agent": "clerk", "capability": "invoice", "type": "run"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pulse")
    (folder / "pulse.json").write_text(json.dumps(RULES))
    (folder / "bad.json").write_text('{"checks": [{"agent": "a", "capability": "b", "heartbeat": {"every": "soon"}}]}')
    (folder / "none.json").write_text("{}")
    (folder / "events.jsonl").write_text(json.dumps(EVENT) + "\nnot json\n")
    return folder


@pytest.fixture(scope="module")
def assistant(connect, folder):
    # A port that is held and not listened on refuses every connection.
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        with connect("--url", url, "--rules", "pulse.json", cwd=folder) as assistant:
            yield assistant


@pytest.fixture(scope="module")
def writer(connect):
    with connect(env={"HEADWATER_WRITE_TOKEN": "secret"}) as assistant:
        yield assistant


def test_only_the_write_token_adds_triage(assistant, writer):
    assert [tool.name for tool in writer.tools() if not tool.annotations.read_only_hint] == ["triage_incident"]
    assert "triage_incident" not in [tool.name for tool in assistant.tools()]


def test_every_tool_is_read_only_described_and_needs_no_argument(assistant):
    tools = assistant.tools()
    required = {"get_todays_finding", "get_version_comparison", "get_next_check_steps", "pulse_status", "get_run"}
    assert required <= {tool.name for tool in tools}
    for tool in tools:
        assert (tool.annotations.read_only_hint, tool.annotations.open_world_hint) == (True, False)
        assert tool.description and tool.output_schema and not tool.input_schema.get("required")


def test_the_other_tools_say_how_to_get_a_server(assistant):
    for name in {tool.name for tool in assistant.tools()} - {"pulse_status"}:
        assert "Start `headwater serve`" in assistant.error(name)


@pytest.mark.parametrize(
    ("log", "now", "codes"),
    [
        ("events.jsonl", "2026-03-02T09:14:59Z", ["malformed_events"]),
        ("events.jsonl", 1772442900, ["silent", "malformed_events"]),
        ("missing.jsonl", "2026-03-02T09:00:00Z", ["no_events"]),
    ],
)
def test_pulse_status_agrees_with_check_and_writes_nothing(assistant, folder, capsys, log, now, codes):
    before = sorted(folder.iterdir())
    status = assistant.ask("pulse_status", rules_path=str(folder / "pulse.json"), events_path=log, now=now)
    assert ([each["code"] for each in status["findings"]], sorted(folder.iterdir())) == (codes, before)
    main(["check", "--rules", str(folder / "pulse.json"), "--events", str(folder / log), "--now", str(now), "--json"])
    checked = json.loads(capsys.readouterr().out)
    assert all(status[name] == checked[name] for name in ("healthy", "now", "summary", "findings"))


def test_a_dash_is_a_file_and_not_the_protocol_stream(assistant):
    assert assistant.ask("pulse_status", events_path="-")["findings"][0]["code"] == "no_events"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"events_path": None}, "give events_path"),
        ({"events_path": "."}, "not a regular file"),
        ({"events_path": "a\0b"}, "events_path"),
        ({"rules_path": "bad.json"}, "soon"),
        ({"rules_path": "none.json"}, "no checks"),
        ({"rules_path": "missing.json"}, "cannot be read"),
        ({"now": "teatime"}, "now: "),
    ],
)
def test_pulse_status_names_a_mistake(assistant, arguments, cause):
    assert cause in assistant.error("pulse_status", **{"events_path": "events.jsonl"} | arguments)


def test_the_page_lists_every_tool_and_argument(writer):
    rows = re.findall(r"^\| `(\w+)` \|(.*?)\|.*\|$", (ROOT / "docs" / "mcp.md").read_text(), re.MULTILINE)
    listed = {name: re.findall(r"`(\w+)`", arguments) for name, arguments in rows}
    assert listed == {tool.name: list(tool.input_schema.get("properties", ())) for tool in writer.tools()}


def test_the_skills_are_well_formed_and_name_real_tools(writer):
    skills, tools = sorted(ROOT.glob("skills/*/SKILL.md")), {tool.name for tool in writer.tools()}
    assert len(skills) == 3
    for skill in skills:
        _, front, body = skill.read_text().split("---\n", 2)
        header = yaml.safe_load(front)
        assert (header["name"], 0 < len(header["description"]) <= 1024) == (skill.parent.name, True)
        assert set() < set(re.findall(r"`((?:get|list)_\w+|run_sql|pulse_status)`", body)) <= tools
