"""One project's flood of names, or a flood of projects, takes no room from another."""

from benchmarks.fleet import START
from headwater_pipeline.analysis import analyze
from headwater_processors.live.processor import MAX_AGENTS
from headwater_schemas.event import Event
from headwater_schemas.status import AgentStatus
from tests.support.small_runs import DOWN, MINUTE, causes, run, runs


def test_a_flood_of_agent_names_leaves_another_project_its_status():
    flood = [
        Event(ts=START + at / 1000, project="flood", agent=str(at), type="step") for at in range(MAX_AGENTS + 5000)
    ]
    records = []
    late = Event(ts=START + 100, project="shop", agent="clerk", type="step")
    findings = analyze([*flood, late], only=["live"], on_record=records.append).findings
    assert [each.agent for each in records if isinstance(each, AgentStatus) and each.project == "shop"] == ["clerk"]
    assert [(each.project, each.code) for each in findings] == [("flood", "cap_reached")]


def test_three_thousand_one_run_projects_leave_another_its_baselines(told):
    flood = [event for number in range(3000) for event in run(21 * MINUTE + number / 100, project=f"p{number}")]
    partly = runs(22 * MINUTE, 27 * MINUTE, model=lambda rng: DOWN if rng.random() < 0.3 else None)
    (incident,) = told([*runs(0, 22 * MINUTE), *flood, *partly])
    assert (causes([incident]), "(usually 0%)" in incident.text) == ([("alert", "provider:openai")], True)


def test_three_thousand_silent_agents_are_as_many_incidents(told):
    beats = [
        {"ts": START + at, "agent": f"a{n}", "type": "run", "capability": "c"} for at in (0, 200) for n in range(3000)
    ]
    incidents = told(
        beats, {"checks": [{"agent": "a*", "capability": "c", "heartbeat": {"every": "1m"}}]}, now=START + 220
    )
    assert (len(incidents), all(each.resolved_at for each in incidents)) == (3000, True)
