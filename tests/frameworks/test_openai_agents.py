import pytest

from tests.frameworks.harness import captured

app = captured("runners.py", environment="agents")


@pytest.mark.parametrize(
    ("name", "runs", "turns", "handoffs", "tools"),
    [
        ("synchronous", 1, "researcher writer", "researcher>writer", "researcher:search researcher:search"),
        ("streamed", 1, "researcher writer", "researcher>writer", "researcher:search researcher:search"),
        ("many_at_once", 4, "researcher writer", "researcher>writer", "researcher:search researcher:search"),
        ("agents_as_tools", 1, "lead north south", "lead>north lead>south", ""),
        ("inside_a_run", 1, "writer critic", "", ""),
        ("inside_its_own_turn", 1, "researcher writer", "researcher>writer", "researcher:search " * 2),
        ("inside_a_trace", 1, "writer critic", "", ""),
        ("approved", 1, "clerk clerk", "", "clerk:refund"),
        ("rerouted", 1, "triage legal", "triage>legal", ""),
    ],
)
def test_a_healthy_application(app, name, runs, turns, handoffs, tools):
    app[name].assert_healthy_runs(runs, turns, handoffs, tools)


@pytest.mark.parametrize(
    ("name", "raised", "reason"),
    [
        ("turn_limit", "MaxTurnsExceeded", "max_turns"),
        ("turn_limit_streamed", "MaxTurnsExceeded", "max_turns"),
        ("turn_limit_handled", None, "max_turns"),
    ],
)
def test_a_limit_or_an_exception_is_not_success(app, name, raised, reason):
    app[name].assert_failed(raised, reason)


def test_the_application_gets_its_own_results(app):
    assert app["synchronous"].result == app["streamed"].result == "A draft."


def test_an_approval_is_reported_with_its_tool(app):
    assert [event["decision"] for event in app["approved"].of("approval")] == ["requested", "granted"]
    assert app["approved"].of("tool_call")[0]["impact"] == "high"


def test_quiet_failures_are_found(app):
    assert app["ping_pong"].alarms() == ["handoff_loop"]
    assert app["tools_fail"].tools == ["reader:fetch!ConnectionError", "reader:hang!ToolTimeoutError"]
    assert app["tools_fail"].alarms() == ["hidden_tool_failure"]


def test_an_interceptor_sees_and_answers_each_tool_once(app):
    app["intercepted"].assert_tools_were_steered()


def test_the_example_runs(app):
    assert app["example"].result is None
    assert app["example"].ending[0] == "ok"
    assert app["example"].turns == ["researcher"]


def test_an_mcp_result_that_is_an_error_is_a_failed_call(app):
    scenario = app["mcp_tool_fails"]
    scenario.assert_same_calls_as_server()
    assert scenario.tools == ["clerk:count_stock", "clerk:count_stock!ToolError"]
    assert scenario.alarms() == ["hidden_tool_failure"] and "private" not in str(scenario.events)


@pytest.mark.parametrize(("name", "status"), [("missing_tool_answered", "ok"), ("missing_tool_raised", "error")])
def test_a_tool_that_does_not_exist_is_a_failed_call(app, name, status):
    assert (app[name].tools, app[name].ending[0]) == (["clerk:missing!unknown_tool"], status)


def test_its_ids_are_labels(app):
    app["labelled"].assert_labels(session_id="chat-1", user_id="ann", tenant="acme", app_run_id="trace_7")
