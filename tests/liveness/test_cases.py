"""The boundaries. Verdicts in cases.jsonl come from agent-pulse 0.1.1's logic, except those named `differs:`."""

import json
from pathlib import Path

import pytest

from headwater_pipeline.cli.main import main

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_check_gives_the_verdict(case, tmp_path, capsys):
    rules, log = tmp_path / "rules.json", tmp_path / "events.jsonl"
    rules.write_text(json.dumps(case["rules"]))
    log.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in case["events"]))

    code = main(["check", "--rules", str(rules), "--events", str(log), "--now", case["now"], "--json"])

    printed = capsys.readouterr()
    assert code == case["exit"]
    if code == 2:
        assert "the rules cannot be used" in printed.err
    else:
        found = json.loads(printed.out)["findings"]
        assert [{name: each[name] for name in ("key", "code", "severity")} for each in found] == case["findings"]
