from itertools import permutations

import pytest

from benchmarks.live_streams import EPOCH, Script, as_burst, delayed, detect, episodes
from headwater_processors.live import stalls
from headwater_schemas.finding import Finding
from headwater_schemas.rules import RulesError, parse_rules
from headwater_schemas.times import iso


def found(script, **options):
    return episodes(detect(script.events, **options))


def writing(seconds=8, **options):
    return Script(**options).say("start").write(seconds)


@pytest.mark.parametrize(
    ("script", "limit", "state", "tool"),
    [
        (writing(), 10, "active", None),
        (writing(run_id=None), 10, "active", None),
        (writing(style="totals"), 10, "active", None),
        (writing(style="samples"), 10, "active", None),
        (Script().say("start"), 30, "thinking", None),
        (Script().say("start").say("tokens", total=900), 30, "thinking", None),
        (writing().tool(3), 30, "thinking", None),
        (writing().say("sample", state="stuck"), 30, "stuck", None),
        (writing().say("tool_start", tool="shell"), 300, "waiting", "shell"),
        (writing().say("tool_start", tool="outer").tool(5, "inner"), 300, "waiting", "outer"),
        (writing().say("tool_start", tool="shell").write(2), 300, "waiting", "shell"),
    ],
)
def test_a_stall_opens_at_its_deadline_and_escalates_at_twice_the_limit(script, limit, state, tool):
    warning, alert = [each for each in detect(script.events, after=700) if isinstance(each, Finding)]
    assert (warning.code, warning.severity, warning.opened_at) == ("stall", "warn", iso(script.now + limit))
    assert (alert.id, alert.severity, alert.updated_at) == (warning.id, "alert", iso(script.now + 2 * limit))
    assert (warning.run_id, warning.data["state"], warning.data["tool"]) == (script.run_id, state, tool)


@pytest.mark.parametrize(
    ("kind", "fields"), [("error", {}), ("tokens", {"count": 0}), ("sample", {"state": "active", "tokens_rate": 0})]
)
def test_events_without_output_do_not_put_off_a_stall(kind, fields):
    script = writing()
    due = script.now + 10
    for _ in range(8):
        script.wait(2).say(kind, **fields)
    assert [each.opened_at for each in found(script)] == [iso(due)]


def test_a_stall_resolves_five_seconds_after_output_resumes():
    script = writing().wait(14)
    resumed = script.put(700, 14).now
    [stall] = found(script.write(20).end())
    assert (stall.severity, stall.resolved_at) == ("warn", iso(resumed + 5))


def test_a_pause_just_short_of_the_limit_is_no_stall():
    assert found(writing(gap=0.02).wait(9.9).write(5).end()) == []


@pytest.mark.parametrize(("speed", "count"), [(0.02, 1), (0.04, 1), (0.08, 0)])
def test_a_trickle_is_one_stall(speed, count):
    stalled = found(writing(rate=200).write(90, speed).end())
    assert [(each.code, each.severity) for each in stalled] == [("stall", "alert")] * count
    assert all(each.data["usual_rate"] == pytest.approx(200, rel=0.05) for each in stalled)


def test_a_trickle_from_the_start_is_measured_against_the_agent():
    assert [each.code for each in found(Script(rate=100).routine(4).begin().write(40, 0.02).end())] == ["stall"]


def test_a_slow_agent_does_not_trickle_after_one_huge_chunk():
    assert [each.code for each in found(writing(rate=5).wait(0.25).put(90_000, 0.25).write(40).end())] == ["spike"]


def test_busy_runs_do_not_hide_a_hung_one():
    events = [event for n in range(5) for event in writing(60, run_id=f"busy{n}").end().events]
    assert [each.run_id for each in episodes(detect(events + writing(run_id="hung").events))] == ["hung"]


@pytest.mark.parametrize("work", [{"kind": "llm_call"}, {"kind": "tokens", "count": 5}])
@pytest.mark.parametrize(("run_id", "excused_for"), [("r1", 400), ("another", 0)])
def test_a_wait_counts_from_the_last_work_of_another_agent_in_the_run(work, run_id, excused_for):
    script = Script().say("tool_start", tool="delegate")
    for _ in range(80):
        script.wait(5).say(agent="worker", run_id=run_id, **work)
    script.say("finish", agent="worker", run_id=run_id)
    assert [(each.agent, each.opened_at) for each in found(script, after=400)] == [
        ("writer", iso(EPOCH + excused_for + 300))
    ]


def test_another_agents_work_does_not_excuse_an_active_stream_and_ends_a_stalled_wait():
    worker = writing(60, agent="worker").end()
    assert [each.agent for each in episodes(detect(writing().events + worker.events))] == ["writer"]
    waiting = Script().say("tool_start", tool="delegate").wait(320).say("step", agent="worker")
    assert [each.resolved_at for each in found(waiting)] == [iso(EPOCH + 325)]


@pytest.mark.parametrize("decision", ["granted", "denied"])
def test_a_wait_counts_from_a_persons_decision(decision):
    script = Script().say("approval", agent="gate", id="a", decision="requested").say("tool_start", tool="deploy")
    script.say("approval", id="b", decision="requested").wait(10).say("approval", id="b", decision=decision)
    script.wait(7200).say("approval", agent="gate", id="a", decision=decision)
    assert [each.opened_at for each in found(script, after=400)] == [iso(script.now + 300)]


def test_an_agent_that_stops_to_ask_a_person_has_not_stalled_unless_it_went_on():
    assert found(writing().say("approval", decision="requested"), after=2000) == []
    assert len(found(writing().say("approval", decision="requested").write(3))) == 1


def test_the_runs_end_completes_every_agents_stream():
    assert found(writing().say("start", agent="critic").wait(1).say("run_end", agent="boss")) == []


def test_a_stream_that_never_finishes_is_forgotten():
    [stall] = found(writing(), after=4000)
    assert "never finished" in stall.data["resolution"]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("ending", ["finish", "run_end"])
def test_no_order_of_arrival_leaves_a_finished_stream_open(seed, ending):
    script = writing(1).wait(0.1).say("tool_start", tool="a").wait(0.1).tool(0.1, "b").wait(0.1).say("tool_end")
    script.write(1).wait(0.01).say("start").write(1).wait(0.01).say(ending)
    outputs = detect(delayed(script.events, 8, seed), live=True, after=700)
    assert episodes(outputs) == []
    assert (outputs[-1].state, outputs[-1].open_streams) == ("complete", 0)


@pytest.mark.parametrize("order", list(permutations(["start", "tool_start", "tool_end", "finish"])))
def test_events_of_one_millisecond_leave_the_stream_complete_in_any_order(order):
    script = Script()
    for kind in order:
        script.say(kind)
    assert found(script, after=400) == []


def test_backfill_does_not_page_but_a_sender_with_a_slow_clock_does():
    hours_later = EPOCH + 7200
    assert episodes(detect(as_burst(writing().wait(60).end().events, hours_later), live=True)) == []
    [cut_short] = episodes(detect(as_burst(writing().events, hours_later), live=True))
    assert cut_short.historic
    paced = writing()
    for event in paced.events:
        event.arrived += 7200
    [hung] = found(paced, live=True)
    assert (hung.historic, hung.opened_at) == (False, iso(paced.now + 7210))


def test_limits_come_from_the_rules_by_project_and_agent():
    rules = {"live": [{"stall_thinking": "5s"}, {"project": "lab", "agent": "deep*", "stall_thinking": "1m"}]}
    script = Script().say("start", agent="deep1").say("start", agent="deep2", project="lab")
    assert {each.agent: each.data["limit_s"] for each in found(script, rules=rules)} == {"deep1": 5, "deep2": 60}


@pytest.mark.parametrize("entry", [{"stall_active": "0s"}, {"spike_ratio": 1}, {"trickle_share": 2}, {"stal": "3s"}])
def test_a_bad_threshold_is_named(entry):
    with pytest.raises(RulesError, match=f"live.{next(iter(entry))}"):
        parse_rules({"live": entry})


def test_the_cap_on_streams_raises_a_finding_until_there_is_room(monkeypatch):
    monkeypatch.setattr(stalls, "MAX_STREAMS", 3)
    script = Script()
    for n in range(5):
        script.say("start", run_id=f"r{n}").say("finish", run_id=f"r{n}")
    [cap] = found(script)
    assert (cap.code, cap.data["limit"], cap.resolved_at is not None) == ("cap_reached", 3, True)
