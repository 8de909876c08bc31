import pytest

from tests.frameworks.harness import captured

app = captured("adk_agents.py", environment="agents")


@pytest.mark.parametrize(("name", "runs"), [("transfer", 1), ("synchronous", 1), ("streamed", 1), ("many_at_once", 3)])
def test_a_transfer_is_a_handoff_and_no_tool_call(app, name, runs):
    app[name].assert_healthy_runs(runs, "researcher writer", "researcher>writer", "researcher:search " * 2)
    assert runs > 1 or app[name].result == "A draft."


@pytest.mark.parametrize(
    ("name", "turns", "handoffs"),
    [
        (
            "in_sequence_and_parallel",
            "planner north south writer",
            "planner>north planner>south north>writer south>writer",
        ),
        ("as_a_graph", "planner writer", "planner>writer"),
        ("agent_as_a_tool", "lead expert", "lead>expert"),
    ],
)
def test_agents_without_a_model_only_pass_work_on(app, name, turns, handoffs):
    app[name].assert_healthy_runs(1, turns, handoffs, "")


def test_parallel_agents_are_branches(app):
    assert app["in_sequence_and_parallel"].ran_side_by_side("north", "south")


def test_its_user_and_session_are_labels(app):
    app["transfer"].assert_labels(user_id="ann", session_id="chat", tenant="acme")
    app["agent_as_a_tool"].assert_labels(user_id="ann", session_id="outer")


def test_quiet_failures_are_found(app):
    assert "handoff_loop" in app["going_round"].alarms()
    assert app["tools_fail"].tools == [
        "reader:fetch!ConnectionError",
        "reader:search!ValidationError",
        "reader:missing!unknown_tool",
    ]


def test_a_limit_is_not_success(app):
    app["call_limit"].assert_failed("LlmCallsLimitExceededError", "call_limit")


def test_the_example_runs(app):
    assert app["example"].ending == ("ok", "completed")
