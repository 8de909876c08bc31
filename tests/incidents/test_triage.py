"""What a person's answer does to an incident, and that a restart anywhere changes nothing."""

import msgspec
import pytest

from benchmarks.fleet import START, TROUBLES, Fleet
from headwater_pipeline.engine.checkpoint_format import pack_checkpoint, unpack_checkpoint
from headwater_pipeline.engine.in_process import Engine, EngineState
from headwater_schemas.incident import Incident
from headwater_schemas.rules import parse_rules
from tests.support.small_runs import DOWN, HOUR, MINUTE, run, runs

HEALTHY = runs(0, 20 * MINUTE)


def failing(start, end, share=1.0):
    return runs(start * MINUTE, end * MINUTE, model=lambda rng: DOWN if rng.random() < share else None)


def slow(start, end, times):
    return runs(start * MINUTE, end * MINUTE, model={"duration_ms": 900 * times})


def triage(minute, action, incident_id, **fields):
    return {"ts": START + minute * MINUTE, "agent": "-", "type": "triage", "id": incident_id, "action": action} | fields


def story(incident):
    return [entry.action for entry in incident.history]


@pytest.fixture
def answered(told):
    def after(events, *answers):
        first = told(events)[0].id
        return told([*events, *(triage(minute, action, first, **fields) for minute, action, fields in answers)])

    return after


def test_an_acknowledgement_is_in_the_history_and_it_still_recovers(answered):
    events = [*HEALTHY, *failing(20, 30), *runs(30 * MINUTE, 40 * MINUTE)]
    (incident,) = answered(events, (25, "ack", {"approver": "Ada", "reason": "on it"}))
    assert (incident.state, story(incident)) == ("acknowledged", ["opened", "ack", "recovered"])
    assert (incident.history[1].by, incident.history[1].note) == ("Ada", "on it")


def test_a_snooze_ends_at_its_time(answered):
    (incident,) = answered([*HEALTHY, *failing(20, 40)], (25, "snooze", {"deadline": START + 30 * MINUTE}))
    assert (incident.state, story(incident), incident.history[-1].at[11:16]) == (
        "open",
        ["opened", "snooze", "woke"],
        "08:30",
    )


@pytest.mark.parametrize(("share", "ending"), [(0.25, []), (1.0, ["worse"])])
def test_a_snoozed_incident_speaks_again_only_if_it_gets_much_worse(answered, share, ending):
    events = [*HEALTHY, *failing(20, 50, 0.25), *failing(50, 55, share)]
    (incident,) = answered(events, (45, "snooze", {"deadline": START + 9 * HOUR}))
    assert story(incident) == ["opened", "snooze", *ending]


def test_one_that_a_person_resolved_stays_quiet_and_the_next_pages(answered):
    events = [*HEALTHY, *failing(20, 40), *runs(40 * MINUTE, 50 * MINUTE), *failing(50, 55)]
    first, second = answered(events, (25, "resolve", {"approver": "Ada"}))
    assert (first.resolved_at[11:16], first.resolution, second.opened_at[11:16]) == (
        "08:25",
        "Resolved by Ada.",
        "08:50",
    )


def test_resolving_a_warning_makes_its_level_the_usual(answered):
    events = [*HEALTHY, *slow(20, 45, 3), *slow(45, 55, 9)]
    first, second = answered(events, (27, "resolve", {}))
    assert (first.state, second.code, second.evidence.readings[0].usual) == ("resolved", "slow", pytest.approx(2.7))


@pytest.mark.parametrize(("times", "is_restored", "count"), [(3, False, 1), (6, False, 2), (3, True, 2)])
def test_a_false_alarm_raises_the_threshold_until_that_is_undone(answered, times, is_restored, count):
    events = [*HEALTHY, *slow(20, 25, 3), *runs(25 * MINUTE, 50 * MINUTE), *slow(50, 56, times)]
    incidents = answered(events, (40, "false_alarm", {}), *[(45, "restore", {})] * is_restored)
    assert (len(incidents), incidents[0].raised_threshold is None) == (count, is_restored)


@pytest.mark.parametrize(
    ("service", "recovers", "opened"), [("desk", 25, []), ("desk", 45, ["08:35"]), ("shop", 25, ["08:20"])]
)
def test_maintenance_holds_back_its_service_and_what_outlasts_it_pages(told, service, recovers, opened):
    window = triage(19, "maintenance", "w", deadline=START + 35 * MINUTE, service=service)
    events = [*HEALTHY, window, *failing(20, recovers), *runs(recovers * MINUTE, 50 * MINUTE)]
    assert [each.opened_at[11:16] for each in told(events)] == opened


@pytest.mark.parametrize("name", ["provider down", "thumbs down", "one tenant's spend", "service dies"])
def test_a_restart_anywhere_changes_no_incident(name):
    def revisions(restart_every):
        engine, outputs, rules = Engine(), [], parse_rules({})
        engine.configure(rules, None)
        events = sorted(Fleet(0.2, 1300, 500, 300, is_lean=True).events(TROUBLES[name], 2), key=lambda event: event.ts)
        for number, event in enumerate(events, 1):
            event.arrived = event.ts
            outputs += engine.advance(event.ts - 1e-6)
            engine.offer_events([event])
            if not number % restart_every:
                checkpoint, engine = pack_checkpoint(engine.snapshot()), Engine()
                engine.restore(unpack_checkpoint(checkpoint, EngineState))
                engine.configure(rules, None)
        return msgspec.to_builtins([each for each in outputs if isinstance(each, Incident)])

    undisturbed = revisions(10**9)
    assert undisturbed
    assert revisions(97) == undisturbed


def test_one_that_a_person_resolved_pages_anew_when_it_gets_much_worse(answered):
    first, second = answered([*HEALTHY, *failing(20, 40, 0.25), *failing(40, 45)], (35, "resolve", {}))
    assert (first.state, second.state, second.opened_at[11:15]) == ("resolved", "open", "08:4")


def test_a_longer_silence_pages_after_a_false_alarm(told):
    events = [*runs(0, 1500), *runs(2000, 3500)]
    answer = triage(40, "false_alarm", told(events)[0].id)
    assert [each.state for each in told([*events, answer], now=START + 2 * HOUR)] == ["false_alarm", "open"]


def test_a_false_alarm_never_mutes_a_permission(answered):
    denied = {"impact": "high", "permission": "denied"}
    events = [*runs(0, 3000, 30), *run(500, tool=denied), *run(2500, tool=denied)]
    first, second = answered(events, (10, "false_alarm", {}))
    assert (first.raised_threshold, second.code) == (None, "permission_blind_spot")


def test_maintenance_of_an_environment_holds_back_its_stalls(told):
    hung = run(300, more=[{"type": "start"}, {"type": "tokens", "count": 5}], end=False, environment="staging")
    window = triage(1, "maintenance", "w", deadline=START + HOUR, environment="staging")
    events = [*runs(0, 600, environment="staging"), *hung]
    assert (len(told(events)), told([*events, window])) == (1, [])
