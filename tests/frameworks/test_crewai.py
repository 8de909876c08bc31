import pytest

from tests.frameworks.harness import captured

app = captured("crews.py", environment="crewai")


@pytest.mark.parametrize(
    ("name", "runs", "turns", "handoffs", "tools"),
    [
        ("sequential", 1, "researcher writer", "researcher>writer", "researcher:search"),
        ("streamed", 1, "researcher writer", "researcher>writer", "researcher:search"),
        ("many_at_once", 3, "researcher writer", "researcher>writer", "researcher:search"),
        ("async_tasks", 1, "lead left right judge", "lead>left lead>right left>judge right>judge", ""),
        ("hierarchical", 1, "manager billing", "manager>billing", "billing:search"),
        ("rerouted", 1, "manager legal", "manager>legal", ""),
        ("paused_flow", 1, "writer printer", "writer>printer", ""),
        ("tools_asked_for_in_text", 1, "reader", "", "reader:search"),
        ("alone", 1, "solo", "", "solo:search"),
        ("flow", 1, "researcher writer critic", "researcher>writer writer>critic", "researcher:search"),
    ],
)
def test_a_healthy_application(app, name, runs, turns, handoffs, tools):
    app[name].assert_healthy_runs(runs, turns, handoffs, tools)


@pytest.mark.parametrize(
    ("name", "raised", "reason"),
    [
        ("iteration_limit", None, "max_iterations"),
        ("model_fails", "BadRequestError", "BadRequestError"),
    ],
)
def test_a_limit_or_an_exception_is_not_success(app, name, raised, reason):
    app[name].assert_failed(raised, reason)


def test_the_application_gets_its_own_results(app):
    assert app["sequential"].result == app["streamed"].result == "A draft."


def test_async_tasks_are_parallel(app):
    assert app["async_tasks"].ran_side_by_side("left", "right")


def test_inputs_stay_out_of_an_agents_name(app):
    assert {event["agent"] for event in app["templated_role"].events} == {"{job} analyst"}


def test_an_interceptor_sees_and_answers_each_tool_once(app):
    app["intercepted"].assert_tools_were_steered()


def test_the_example_runs(app):
    assert app["example"].result is None
    assert app["example"].ending[0] == "ok"
    assert app["example"].turns == ["researcher", "writer"]


def test_a_tool_that_does_not_exist_is_one_failed_call(app):
    assert app["missing_tool"].tools == ["clerk:missing!unknown_tool"]


def test_ids_among_the_inputs_are_labels(app):
    app["missing_tool"].assert_labels(user_id="ann")
