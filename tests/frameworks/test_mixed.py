import pytest

from tests.frameworks.harness import captured

app = captured("mixed.py", environment="agents")


@pytest.mark.parametrize(
    ("name", "runs", "turns", "handoffs", "tools"),
    [
        (
            "supervisor",
            1,
            "supervisor researcher supervisor writer supervisor",
            "supervisor>researcher researcher>supervisor supervisor>writer writer>supervisor",
            "researcher:search",
        ),
        ("swarm", 1, "triage billing", "triage>billing", ""),
        ("classic", 1, "classic", "", "classic:search"),
        ("runner_in_a_graph", 1, "researcher writer critic", "researcher>writer writer>critic", ""),
        ("graph_in_a_runner", 1, "lead expert", "lead>expert", ""),
    ],
)
def test_a_healthy_application(app, name, runs, turns, handoffs, tools):
    app[name].assert_healthy(runs)
    for run in app[name].runs():
        run.assert_shape(turns, handoffs, tools)


def test_an_executor_that_is_stopped_did_not_succeed(app):
    assert app["classic_limit"].ending == ("error", "max_iterations")


def test_a_tool_that_does_not_exist_is_a_failed_call(app):
    assert app["missing_tool"].tools == ["clerk:check_stock!unknown_tool"] * 5
    assert {"hidden_tool_failure", "retry_loop"} <= set(app["missing_tool"].alarms())
    assert app["classic_missing_tool"].tools == ["classic:missing!unknown_tool"]
    app["classic_missing_tool"].assert_labels(user_id="ann")


def test_a_tool_that_was_not_offered_but_runs_is_no_failure(app):
    app["tool_that_only_the_graph_has"].assert_healthy_runs(1, "clerk", "", "clerk:search")


def test_a_bare_model_call_is_a_run_with_its_metadata(app):
    app["bare_model"].assert_healthy()
    app["bare_model"].assert_labels(user_id="ann")
