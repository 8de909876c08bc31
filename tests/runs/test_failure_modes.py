import json
from pathlib import Path

import pytest

from headwater_pipeline.analysis import analyze
from headwater_schemas.decoding import decode_event
from headwater_schemas.rules import RulesError
from headwater_schemas.times import iso, parse_time
from tests.support.runs import START, approval, call, end, event, fail, hand, plan, play, script, step, turn

CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]
PAY = call("pay", None, impact="high")
ROUND = [hand("a", "b", "x"), hand("b", "a", "y")]
LOW, HIGH = step(alignment=0.1), step(alignment=0.3)


def memory(op, revision=None, key="k", **fields):
    return event("memory", op=op, key=key, revision=revision, **fields)


def verified(result):
    return event("verification", result=result)


def spend(usd, agent="a"):
    return event("llm_call", agent, cost_usd=usd)


HEALTHY = {
    "failures with other arguments": [fail(args="1"), fail(args="2"), fail(args="3"), call()],
    "failures with no hash": [*[fail(args=None)] * 4, call()],
    "a success between failures": [fail(), fail(), call(result_hash="1"), fail(), fail(), call(result_hash="2")],
    "successes with no hash": [call(args=None)] * 4,
    "a result and no result": [call(result_hash="r"), call(), call(result_hash="r"), call()],
    "two and a half rounds": [*ROUND * 2, ROUND[0]],
    "rounds with no payload hash": [hand("a", "b"), hand("b", "a")] * 6,
    "one side always says the same": [e for n in range(6) for e in (hand("a", "b", "go"), hand("b", "a", str(n)))],
    "a fixed check between real work": [
        each for n in range(6) for each in (*ROUND, hand("a", "c", f"do {n}"), hand("c", "a", f"did {n}"))
    ],
    "one side says the same between new results": [
        e for n in range(12) for e in (hand("a", "b", "go"), call(args=str(n)), hand("b", "a", str(n)))
    ],
    "a long fan-out that repeats": [hand("a", "b", "x"), step("b")] * 12,
    "a placeholder for every payload": [hand(*pair, "{}", payload_bytes=2) for pair in ("ab", "ba") * 12],
    "a placeholder for arguments and results": [call(args="{}", result_hash="{}")] * 6,
    "a placeholder for arguments alone": [call(args="{}", args_bytes=2)] * 6,
    "ten calls that fail together": [*[fail(args=str(n), at=1 + n / 10, duration_ms=990.0) for n in range(10)], call()],
    "a fan-out that repeats": [hand("a", "b", "x"), step("b")] * 4,
    "a slow answer": [hand("a", "b"), step("b", at=299)],
    "a task with no plan": [step(task="x")],
    "work done under an earlier plan": [plan(x=[]), step(task="x"), plan(x=[], y=["x"]), step(task="y")],
    "a step that straddles a replan": [plan(x=[]), plan(y=[]), turn("a", 0.5, 2, task="x"), step(task="y")],
    "alignment at the threshold": [HIGH] * 4,
    "an unscored step between low ones": [LOW, LOW, step(), LOW],
    "a key written again": [memory("write", 5), memory("delete"), memory("write", 1), memory("read", 1)],
    "a read of another key": [memory("write", 5), memory("read", 1, key="other")],
    "an old entry with no limit set": [memory("read", age_s=1e9)],
    "verified criteria": [event("goal", success_criteria=["c"]), verified("pass")],
    "a grant that names its tool by its request": [approval("requested", "1", "pay"), approval("granted", "1"), PAY],
    "a grant for any tool": [approval("granted"), PAY],
    "another request denied": [approval("granted", "1", "pay"), approval("denied", "2", "pay"), PAY],
    "a decision after 59 minutes": [approval("requested", "1"), approval("granted", "1", at=3540)],
    "a budget spent exactly": [event("goal", budget_usd=0.3, max_steps=1), *[spend(0.1)] * 3, step()],
    "a deadline kept": [event("goal", deadline=START + 5), step()],
}
FAULTY = {
    "failures around another call": ("retry_loop", [fail(), call("u"), fail(), call(args="y"), fail(), call()]),
    "forty failures": ("retry_loop", [*[fail()] * 40, call()]),
    "a failing tool with changing arguments": ("retry_loop", [*[fail(args=str(n)) for n in range(6)], call()]),
    "a tool without arguments": ("repeated_action", [call(args="{}", args_bytes=2, result_hash="r")] * 3),
    "one side repeats while the other rephrases": (
        "handoff_loop",
        [e for n in range(7) for e in (hand("a", "b", "continue"), hand("b", "a", str(n)))],
    ),
    "no result recorded": ("repeated_action", [call()] * 3),
    "results that alternate": ("repeated_action", [call(result_hash=each) for each in "pqpqpqp"]),
    "a cycle of three": ("handoff_loop", [hand(*pair, "x") for pair in ("ab", "bc", "ca") * 3]),
    "a cycle with two payloads an edge": ("handoff_loop", [*ROUND, hand("a", "b", "2"), hand("b", "a", "3")] * 3),
    "a loop beside a log": ("handoff_loop", [e for n in range(3) for e in (*ROUND, hand("a", "log", str(n)))]),
    "an answer after 301 s": ("handoff_unanswered", [hand("a", "b"), step("b", at=301)]),
    "two tools that failed": ("hidden_tool_failure", [fail("t"), fail("u")]),
    "a success before the failure": ("hidden_tool_failure", [call(), fail()]),
    "a recovery before the failure": ("hidden_tool_failure", [event("recovery"), fail()]),
    "ten plans": ("excessive_replanning", [plan()] * 10),
    "a task never done": ("plan_drift", [plan(x=[], y=[]), step(task="x")]),
    "a task that failed": ("plan_drift", [plan(x=[]), step(task="x", status="error")]),
    "every kind of plan drift": ("plan_drift", [plan(x=[], y=["x"]), step(task="y"), step(task="z")]),
    "six low steps": ("goal_drift", [LOW] * 6),
    "a deleted key": ("memory_drift", [memory("delete"), memory("read")]),
    "an update": ("memory_drift", [memory("write", 1), memory("update", 2), memory("read", 1)]),
    "a pass before the failure": ("missing_verification", [verified("pass"), verified("fail")]),
    "a grant for another tool": ("permission_blind_spot", [approval("granted", "1", "mail"), PAY]),
    "a grant that came after": ("permission_blind_spot", [PAY, approval("granted", "1", "pay")]),
    "a denial": ("permission_blind_spot", [approval("requested", "1", "pay"), approval("denied", "1"), PAY]),
    "a grant withdrawn": ("permission_blind_spot", [approval("granted", "1"), approval("denied", "1"), PAY]),
    "a decision after 61 minutes": ("approval_overdue", [approval("requested", "1"), approval("denied", "1", at=3660)]),
    "steps and cost": ("budget_exceeded", [event("goal", budget_usd=1, max_steps=1), spend(2), step(), step()]),
    "a goal set late": ("budget_exceeded", [spend(2), event("goal", budget_usd=1)]),
    "a deadline missed": ("budget_exceeded", [event("goal", deadline=START + 1.5), step()]),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_labelled_cases_through_the_engine(case):
    events = [decode_event(json.dumps(each).encode()) for each in case["events"]]
    found = analyze(events, now=parse_time(case["now"]), only=["runs"]).findings
    assert sorted(finding.code for finding in found) == case["codes"]


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_run_has_no_finding(name):
    assert play(*HEALTHY[name], end(), wait=86400).codes == []


@pytest.mark.parametrize("name", FAULTY)
def test_faulty_run_has_one_finding_that_resolves(name):
    code, events = FAULTY[name]
    driver = play(*events, end(), wait=86400)
    assert driver.codes == [code]
    assert driver.open_codes == []
    assert driver.summaries[-1].codes == [code]


@pytest.mark.parametrize(
    ("code", "cause", "cure"),
    [
        ("retry_loop", [fail()] * 3, call()),
        ("repeated_action", [call(result_hash="p")] * 3, call(result_hash="q")),
        ("handoff_loop", ROUND * 3, hand("a", "b", "new")),
        ("handoff_unanswered", [hand("a", "b"), step(at=400)], step("b")),
        ("plan_drift", [plan(x=[]), step(task="y")], plan(y=[])),
        ("goal_drift", [LOW] * 3, HIGH),
        ("memory_drift", [memory("write", 2), memory("read", 1)], memory("read", 2)),
        ("approval_overdue", [approval("requested", "1"), step(at=4000)], approval("granted", "1")),
        ("budget_exceeded", [event("goal", budget_usd=1), spend(2)], event("goal", budget_usd=5)),
    ],
)
def test_finding_opens_while_the_run_goes_on_and_resolves_with_its_cause(code, cause, cure):
    driver = play(*cause, wait=6)
    assert (driver.open_codes, driver.summaries) == ([code], [])
    cure = script(cure)[0]
    cure.ts = cure.arrived = driver.clock + 1
    assert driver.send([cure]).wait(6).open_codes == []


def test_finding_names_its_agent_and_tool_and_resolves_15_minutes_after_the_run():
    (finding,) = play(*[fail("search", agent="w")] * 3, end("error", at=20), wait=9000).findings
    assert (finding.key, finding.agent, finding.data["tool"]) == ("run/r/retry_loop", "w", "search")
    assert (finding.opened_at, finding.resolved_at) == (iso(START + 2 + 5), iso(START + 20 + 900))


def test_absences_open_at_their_deadlines():
    driver = play(event("goal", deadline=START + 60), hand("a", "b"), wait=86400)
    assert {finding.code: (finding.opened_at, finding.agent) for finding in driver.findings} == {
        "budget_exceeded": (iso(START + 60), "a"),
        "handoff_unanswered": (iso(START + 301), "b"),
        "run_abandoned": (iso(START + 901), "b"),
    }


def test_the_end_of_a_file_gives_verdicts_that_only_waited_for_late_events():
    assert play(step(), wait=901).finish().codes == ["run_abandoned"]
    driver = play(step(), wait=899).finish()
    assert (driver.codes, driver.summaries[0].outcome) == ([], "unfinished")


@pytest.mark.parametrize(
    ("thresholds", "events", "codes"),
    [
        ({"retry_loop": 2}, [fail(), fail(), call()], ["retry_loop"]),
        ({"retry_loop": 2, "agent": "other"}, [fail(), fail(), call()], []),
        ({"max_replans": 0}, [plan(), plan()], ["excessive_replanning"]),
        ({"max_memory_age": "1h"}, [memory("read", age_s=3601)], ["memory_drift"]),
        ({"max_cost_usd": 1}, [event("goal", budget_usd=9), spend(2)], ["budget_exceeded"]),
        ({"max_steps": 1}, [step(), step()], ["budget_exceeded"]),
        ({"max_duration": "1m"}, [step(), step(at=61)], ["budget_exceeded"]),
        ({"max_duration": "1m"}, [step(), step(at=58)], []),
        ({"run_abandoned": "1m"}, [step(), step(at=120)], ["run_abandoned"]),
    ],
)
def test_rules_change_thresholds(thresholds, events, codes):
    assert play(*events, end(), **thresholds).codes == codes


def test_tools_that_are_invented_one_after_another_are_a_loop():
    [finding] = play(*[fail(f"tool{n}", str(n), error_class="UnknownTool") for n in range(12)]).findings
    assert (finding.code, finding.data["count"], finding.data["error"]) == ("retry_loop", 12, "UnknownTool")


def test_settings_for_one_tool_leave_the_others_alone():
    lenient = {"tool": "poll_*", "repeated_action": 50, "hidden_tool_failure": False}
    assert play(*[call("poll_job")] * 5, fail("poll_job"), end(), **lenient).codes == []
    assert play(*[call("pay")] * 5, fail("pay"), end(), **lenient).codes == ["hidden_tool_failure", "repeated_action"]
    with pytest.raises(RulesError, match="max_steps: cannot be set for a tool"):
        play(tool="pay", max_steps=3)
