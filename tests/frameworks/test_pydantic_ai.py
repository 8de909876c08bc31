import pytest

from tests.frameworks.harness import captured

app = captured("typed_agents.py", environment="agents")


@pytest.mark.parametrize("name", ["synchronous", "on_the_responses_api", "streamed", "node_by_node"])
def test_each_way_of_running_an_agent_is_one_run(app, name):
    assert app[name].result == "A draft."
    app[name].assert_healthy_runs(1, "clerk", "", "clerk:search clerk:search")


@pytest.mark.parametrize(
    ("name", "runs", "turns", "handoffs", "tools"),
    [
        ("many_at_once", 4, "clerk", "", "clerk:search clerk:search"),
        ("named_by_its_variable", 1, "scribe", "", ""),
        ("delegating", 1, "lead expert", "lead>expert", "expert:search"),
        ("structured", 1, "judge", "", ""),
        ("approved", 1, "clerk clerk", "", "clerk:search"),
    ],
)
def test_a_healthy_application(app, name, runs, turns, handoffs, tools):
    app[name].assert_healthy_runs(runs, turns, handoffs, tools)


def test_failures_that_go_back_to_the_model_are_failed_calls(app):
    app["tools_fail"].assert_same_calls_as_server()
    assert app["tools_fail"].tools == [
        "reader:fetch!ToolRetryError",
        "reader:search!ToolRetryError",
        "reader:missing!unknown_tool",
    ]


def test_a_limit_is_not_success(app):
    app["request_limit"].assert_failed("UsageLimitExceeded", "usage_limit")


def test_a_tool_waits_for_approval_inside_its_run(app):
    assert [event["decision"] for event in app["approved"].of("approval")] == ["requested", "granted"]


def test_its_ids_are_labels(app):
    app["labelled"].assert_labels(session_id="chat-1", user_id="ann", app_run_id="job-7", tenant="42")
    first, second = app["conversation"].of("run_start")
    assert first["session_id"] == second["session_id"] != app["synchronous"].of("run_start")[0]["session_id"]


def test_a_replay_runs_no_tool(app):
    assert app["replayed"].result == ["A draft.", []]


def test_a_recording_from_before_these_hooks_replays_as_it_did(app):
    assert app["replayed_from_before_the_hooks"].result == ["A draft.", ["a", "b"]]


def test_the_example_runs(app):
    assert app["example"].ending == ("ok", "completed")
