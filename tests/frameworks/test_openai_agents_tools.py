import pytest

from tests.frameworks.harness import captured

app = captured("operators.py", environment="agents")

DECISIONS = {
    "shell": {"commands": ["ls"]},
    "local_shell": {"type": "exec", "command": ["pwd"], "env": {}},
    "computer": {"actions": [{"type": "click", "x": 1, "y": 2, "button": "left"}]},
    "apply_patch": {"type": "create_file", "path": "a.txt", "diff": "+a\n"},
    "sql": {"input": "SELECT 1"},
}


def assert_replayed(scenario):
    recorded, replayed = scenario.result
    assert recorded["ran"] and recorded["told"]
    assert replayed == {"told": recorded["told"], "ran": [], "unused": 0}


@pytest.mark.parametrize("name", ["in_turn", "streamed", "at_once"])
def test_every_kind_of_tool_is_recorded_and_none_runs_in_a_replay(app, name):
    recorded = app[name].result[0]
    assert dict(recorded["decisions"]) == DECISIONS
    assert sorted(recorded["ran"]) == sorted([*DECISIONS, "screenshot"])
    assert_replayed(app[name])
    app[name].assert_healthy_runs(1, "operator", "", " ".join(f"operator:{tool}" for tool in DECISIONS))


def test_failures_are_reported_and_replayed(app):
    assert_replayed(app["failing"])
    failures = ["shell!PermissionError", "shell!ToolTimeoutError", "apply_patch!ToolError"]
    assert app["failing"].tools == [f"operator:{each}" for each in failures]


def test_cuts_and_live_tools(app):
    result = app["cut"].result
    assert result["ran"] == ["local_shell", "sql"]
    assert result["told"] == ["canned", "/home", "data:image/png;base64,cGljdHVyZQ==", "read-only", "rows of SELECT 1"]


def test_a_call_that_waited_for_approval_is_one_call(app):
    assert_replayed(app["approved"])
    app["approved"].assert_healthy_runs(1, "operator operator", "", "operator:shell operator:apply_patch")


def test_a_handler_that_is_a_headwater_tool_is_one_call(app):
    assert_replayed(app["decorated"])
    assert [(event["tool"], event["impact"]) for event in app["decorated"].of("tool_call")] == [("shell", "high")]


def test_the_applications_hooks_get_its_own_tool(app):
    assert app["hooked"].result == [True] * 5
    assert app["hooked"].tools == ["operator:shell"]


def test_a_call_that_was_not_recorded_runs_only_if_it_is_live(app):
    results = app["not_in_the_recording"].result
    assert [name for name, *_ in results] == list(DECISIONS)
    for name, *refusals, allowed in results:
        assert [(f"live=[{name!r}]" in each["refused"], each["ran"]) for each in refusals] == [(True, [])] * 2
        assert (allowed["ran"][0], allowed["unused"]) == (name, 0)


@pytest.mark.parametrize("name", ["hook_is_missing", "hook_fails"])
def test_a_replay_refuses_a_tool_that_cannot_be_intercepted(app, name):
    recorded, refused, allowed = app[name].result
    assert (recorded["ran"], refused["ran"], allowed["ran"]) == (["shell"], [], ["shell"])
    assert "tool 'shell' cannot be replayed" in refused["refused"]
