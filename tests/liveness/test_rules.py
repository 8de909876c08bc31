import json
import random
import re

import pytest

from headwater_pipeline.rules.file import load_rules
from headwater_schemas.rules import RulesError, parse_rules
from headwater_schemas.rules.section import matches
from tests.support.liveness import check

EVERY_RULE = check(
    heartbeat={"every": "15m"},
    expect=[{"min": 5, "per": "1h", "during": "9:00-17:00", "days": ["mon-fri"], "tz": "europe/paris"}],
    cap={"max": 200, "per": "day"},
    streak={"failures": 3},
    delivery={"within": "30m", "lookback": "24h"},
)


def problems(document):
    with pytest.raises(RulesError) as caught:
        parse_rules(document)
    return caught.value.problems


def test_every_problem_is_listed_with_its_place():
    first = check(hartbeat={}, expect=[{"min": 0, "per": "2h", "during": "09:00-10:00"}], streak={})
    found = problems({"defaults": {"tz": "Mars"}, "checks": [first, check()], "notify": [{"pag": 1}, {"page": 1}]})
    assert [problem.partition(":")[0] for problem in found] == [
        "defaults.tz",
        "checks[0].hartbeat",
        "checks[0].expect[0].min",
        "checks[0].expect[0].per",
        "checks[0].streak.failures",
        "checks[1].agent",
        "notify[0].pag",
        "notify[1].page",
    ]
    assert "did you mean 'heartbeat'?" in found[1]


def test_a_rule_that_can_never_be_judged_is_a_warning():
    rules = parse_rules({"checks": [check(expect={"min": 1, "per": "1d", "days": "mon"})]})
    assert "never be judged" in rules.warnings[0]


def test_later_entries_of_a_section_win():
    section = parse_rules({"notify": [{"page": "alert"}, {"agent": "test-*", "page": "never"}]}).notify
    assert [section.resolve("default", agent).page for agent in ("clerk", "test-1")] == ["alert", "never"]


def test_a_wrong_value_anywhere_is_a_rules_error_or_valid():
    def mutants(value):
        yield from (None, True, -1, 1e99, float("nan"), "", "\0", [], [[]], {}, {"x": 1})
        if isinstance(value, dict):
            yield from (value | {name: other} for name in value for other in mutants(value[name]))
        elif isinstance(value, list):
            yield from ([other] for other in mutants(value[0]))

    refused = 0
    for document in mutants(
        {"defaults": {"tz": "UTC", "cooldown": "0s"}, "checks": [EVERY_RULE], "notify": {"page": "warn"}}
    ):
        try:
            parse_rules(document)
        except RulesError:
            refused += 1
    assert refused > 250


def test_patterns_match_as_a_regular_expression_would():
    rng = random.Random(1)
    for _ in range(3000):
        pattern, name = (
            "".join(rng.choices("ab*", k=rng.randint(0, 5))),
            "".join(rng.choices("ab", k=rng.randint(0, 5))),
        )
        assert matches(pattern, name) == bool(re.fullmatch(pattern.replace("*", ".*"), name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["rules.json", "rules.yaml", "rules"])
def test_a_file_is_read_in_any_encoding(tmp_path, encoding, name):
    document = {"checks": [EVERY_RULE | {"agent": "café"}]}
    (tmp_path / name).write_text(json.dumps(document, indent="\t", ensure_ascii=False), encoding, newline="\r\n")
    assert load_rules(tmp_path / name).document == document


def test_yaml_keeps_text_as_text_and_expands_anchors(tmp_path):
    path = tmp_path / "rules.yaml"
    path.write_text(
        "checks:\n- &a {agent: no, capability: 09:00}\n- {<<: *a, agent: 2027-01-01}\n- {<<: *a, agent: 007}"
    )
    assert [(each.agent, each.capability) for each in load_rules(path).checks] == [
        (agent, "09:00") for agent in ("no", "2027-01-01", "007")
    ]


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("r.json", b'{"defaults": {}, "defaults": {}}', "'defaults' appears twice"),
        ("r.yaml", b"defaults: {}\ndefaults: {}", "line 2: 'defaults' appears twice"),
        ("r.json", b'{"checks": [\n{},]}', "line 2"),
        ("r.yaml", b"checks:\n- agent: *", "in quotes"),
        ("r.yaml", b"checks: &a [*a]", "aliases"),
        ("r.yaml", b"checks:\n- agent: caf\xe9", "line 2 is not UTF-8"),
        ("r.json", b"[" * 100_000, "nested too deeply"),
        ("r.yaml", b" \n", "empty"),
        ("r.yaml", b"# nothing yet\n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_fault(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RulesError, match=reason):
        load_rules(tmp_path / name)
