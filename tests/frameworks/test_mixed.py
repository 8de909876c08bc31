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
