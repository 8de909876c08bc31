import pytest

from tests.frameworks.harness import captured

app = captured("teams.py", environment="agents")


@pytest.mark.parametrize(
    ("name", "runs", "turns", "handoffs", "tools"),
    [
        ("round_robin", 1, "researcher writer", "researcher>writer", "researcher:search"),
        ("streamed", 1, "researcher writer", "researcher>writer", "researcher:search"),
        ("many_on_one_runtime", 4, "researcher writer", "researcher>writer", "researcher:search"),
        ("done_at_the_limit", 1, "researcher writer", "researcher>writer", "researcher:search"),
        ("custom_and_human", 1, "writer echo person", "writer>echo echo>person", ""),
        ("selector", 1, "writer critic", "writer>critic", ""),
        ("swarm", 1, "triage triage billing", "triage>billing billing>user", "triage:search"),
        ("rerouted", 1, "triage triage legal", "triage>legal", "triage:search"),
        ("graph", 1, "lead left right judge", "lead>left lead>right left>judge right>judge", ""),
        ("nested_team", 1, "researcher writer editor", "researcher>writer writer>editor", "researcher:search"),
        (
            "review_loop",
            1,
            "writer critic writer critic printer",
            "writer>critic critic>writer writer>critic critic>printer",
            "",
        ),
        ("back_and_forth_with_progress", 1, "a a b " * 4 + "a", "a>b b>a " * 4, "a:search " * 4),
        ("agent_as_tool", 1, "lead expert", "lead>expert", ""),
    ],
)
def test_a_healthy_application(app, name, runs, turns, handoffs, tools):
    app[name].assert_healthy_runs(runs, turns, handoffs, tools)


@pytest.mark.parametrize(
    ("name", "raised", "reason"),
    [
        ("turn_limit", None, "max_turns"),
        ("left_at_the_result", None, "max_turns"),
        ("message_limit", None, "max_messages"),
        ("model_fails", "RuntimeError", "InternalServerError"),
    ],
)
def test_a_limit_or_an_exception_is_not_success(app, name, raised, reason):
    app[name].assert_failed(raised, reason)


def test_an_agent_alone_has_a_run_for_each_call(app):
    app["alone"].assert_healthy(runs=2)
    assert (app["alone"].turns, app["alone"].tools) == (["solo", "solo"], ["solo:search"])


def test_the_reason_is_the_condition_that_stopped_the_team(app):
    assert app["round_robin"].result == "Text 'APPROVE' mentioned"
    assert app["round_robin"].ending == ("ok", "TextMentionTermination")


def test_a_graphs_branches_are_parallel(app):
    assert app["graph"].ran_side_by_side("left", "right")


def test_a_workbench_can_fail(app):
    assert app["workbench"].tools == ["prober:ping!ToolError"]


def test_a_person_is_waited_for(app):
    assert [event["decision"] for event in app["custom_and_human"].of("approval")] == ["requested", "granted"]


def test_an_interceptor_sees_and_answers_each_tool_once(app):
    app["intercepted"].assert_tools_were_steered()


def test_the_example_runs(app):
    assert app["example"].result is None
    assert app["example"].ending[0] == "ok"
    assert app["example"].turns == ["researcher", "writer"]


def test_calls_that_reach_no_tool_are_failed_calls(app):
    assert sorted(app["unusable_tool_calls"].tools) == ["clerk:missing!unknown_tool", "clerk:search!JSONDecodeError"]


def test_the_metadata_of_a_task_gives_labels(app):
    app["labelled"].assert_labels(user_id="ann")
