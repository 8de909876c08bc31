"""What only a running clock adds: grace, lateness, backfill, reloads, partitions and caps."""

import pytest

from headwater_processors.liveness import evaluate, history, processor
from headwater_processors.processor import Placement
from headwater_schemas.rules import RulesError, parse_rules
from headwater_schemas.times import parse_time
from tests.support.liveness import NOON, Stream, check, event

HEARTBEAT = check(heartbeat={"every": "1m"})
STREAK = check(streak={"failures": 3})
SILENT = "clerk/invoice/silent"
DAY = 86_400


def test_silence_opens_at_its_deadline_once_lateness_has_passed_and_resolves_on_return():
    stream = Stream(HEARTBEAT)
    stream.send(event(10, "run"))
    assert stream.tick(74.9) == []
    assert stream.tick(75) == [SILENT]
    stream.send(event(200, "llm_call"))
    opened, resolved = stream.outputs
    assert opened.opened_at == "2027-02-10T12:01:10.000Z"
    assert (resolved.id, resolved.resolved_at) == (opened.id, "2027-02-10T12:03:20.000Z")


def test_a_late_event_reverses_a_verdict_before_it_opens():
    stream = Stream(HEARTBEAT)
    stream.send(event(10), event(69, arrived=74))
    stream.tick(120)
    assert stream.outputs == []


def test_a_clock_that_is_hours_ahead_does_not_hide_silence():
    stream = Stream(HEARTBEAT)
    stream.send(event(9000, arrived=10))
    assert stream.tick(75) == [SILENT]


@pytest.mark.parametrize(("owner", "expected"), [(True, [SILENT]), (False, [])])
def test_only_its_own_partition_misses_an_agent_that_never_spoke(owner, expected):
    stream = Stream(HEARTBEAT, placement=Placement(1, lambda project, agent: owner))
    assert stream.tick(64) == []
    assert stream.tick(65) == expected


def test_a_backlog_raises_nothing_until_the_rule_has_been_held_for_its_period():
    stream = Stream(HEARTBEAT | {"expect": {"min": 1, "per": "2m"}})
    stream.send(event(-9000), event(-5000))
    assert stream.tick(64) == []
    assert stream.tick(65) == [SILENT]
    assert stream.tick(125) == ["clerk/invoice/below_expected", SILENT]


def test_a_restart_does_not_renew_the_grace():
    stream = Stream(HEARTBEAT)
    stream.tick(50)
    stream.restart(at=55)
    assert stream.tick(65) == [SILENT]


def test_a_healthy_history_opens_nothing_however_long_it_takes_to_send():
    stream = Stream(STREAK | {"delivery": {"within": "1m"}})
    for number in range(100):
        at, arrived = -80_000 + 600 * number, number * 0.75
        stream.send(event(at, "accepted", arrived, id=str(number)), event(at + 9, "failed", arrived + 0.25))
        stream.send(event(at + 20, "delivered", arrived + 0.5, id=str(number)))
    stream.tick(600)
    assert stream.outputs == []


def test_backfill_pages_only_for_what_still_stands():
    stream = Stream(STREAK | {"delivery": {"within": "1m"}})
    kinds = ["failed"] * 3 + ["accepted"] + ["failed"] * 4
    stream.send(*(event(-5000 + n, kind, 1 + n / 10, id=f"m{n}") for n, kind in enumerate(kinds)))
    stream.tick(10)
    assert [(each.code, each.data["count"], each.historic, not each.resolved_at) for each in stream.findings] == [
        ("failure_streak", 3, True, False),
        ("undelivered", 1, False, True),
        ("failure_streak", 4, False, True),
    ]


def test_a_streak_that_ended_within_a_backlog_does_not_page():
    stream = Stream(STREAK)
    stream.send(*(event(at, "failed") for at in (-900, -800, -700)), event(-600))
    assert [each.historic for each in stream.outputs] == [True, True]


def test_a_hard_failure_opens_at_once_and_a_streak_waits_for_a_late_success():
    stream = Stream(STREAK)
    stream.send(*(event(at, "failed") for at in (1, 2, 3)), event(3, "failed", target="bank", error_class="auth"))
    assert stream.tick(3) == ["clerk/invoice/auth_failure/bank/-"]
    stream.send(event(2.5, arrived=6))
    stream.tick(60)
    assert len(stream.findings) == 1


def test_a_flood_of_failures_is_counted_exactly_in_few_revisions():
    stream = Stream(STREAK)
    stream.send(*(event(number / 1000, "failed") for number in range(12_000)))
    stream.tick(20)
    assert [each.data["count"] for each in stream.findings] == [12_000]
    assert len(stream.outputs) < 12


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        ({"expect": {"min": 1, "per": "10m", "during": "12:00-13:00"}}, "window closed"),
        ({"delivery": {"within": "10m", "lookback": "50m"}}, "never delivered"),
    ],
)
def test_a_finding_that_ends_without_recovery_says_so(rules, why):
    stream = Stream(check(**rules))
    stream.send(event(0, "accepted", id="m"))
    stream.tick(7200)
    (finding,) = stream.findings
    assert (finding.opened_at, finding.resolved_at) == ("2027-02-10T12:10:00.000Z", "2027-02-10T13:00:00.000Z")
    assert why in finding.data["resolution"]


def test_a_daily_cap_stops_explaining_a_shortfall_at_midnight():
    stream = Stream(check(expect={"min": 1, "per": "10m"}, cap={"max": 1, "per": "day"}))
    stream.send(event(0))
    assert stream.tick(3600) == ["clerk/invoice/at_cap"]
    assert stream.tick(DAY) == ["clerk/invoice/below_expected"]
    assert stream.open[0].opened_at == "2027-02-11T00:00:00.000Z"


def test_a_reload_keeps_unchanged_checks_and_resolves_removed_ones():
    kept, added = check(agent="kept", heartbeat={"every": "2m"}), check(agent="added", heartbeat={"every": "2m"})
    stream = Stream(HEARTBEAT, kept)
    assert stream.tick(100) == [SILENT]
    stream.configure(added, kept | {"heartbeat": {"every": "120s"}}, since=100)
    assert stream.tick(125) == ["kept/invoice/silent"]
    assert "removed" in stream.findings[0].data["resolution"]
    assert stream.tick(225) == ["added/invoice/silent", "kept/invoice/silent"]


def test_editing_a_check_does_not_page_again_for_what_is_open():
    stream = Stream(HEARTBEAT)
    stream.send(event(0))
    stream.tick(100)
    stream.configure(HEARTBEAT | STREAK, since=100)
    stream.tick(500)
    assert len(stream.outputs) == 1
    stream.configure(check(heartbeat={"every": "1h"}), since=500)
    assert stream.tick(501) == []
    assert "changed" in stream.findings[0].data["resolution"]


def test_a_pattern_judges_each_match_alone_and_yields_to_a_named_check():
    stream = Stream(HEARTBEAT | {"agent": "w-*", "capability": "*", "project": "*"}, check(agent="w-exempt"))
    stream.send(event(1, agent="w-1"), event(1, agent="w-exempt"), event(1, agent="other"))
    stream.send(event(2, "llm_call", agent="w-2", capability=None, project="shop"), event(60, agent="w-3"))
    stream.tick(100)
    assert [(each.project, each.key) for each in stream.open] == [
        ("default", "w-1/invoice/silent"),
        ("shop", "w-2/-/silent"),
    ]
    assert stream.tick(31 * DAY) == []


def test_another_project_is_no_sign_of_life():
    stream = Stream(HEARTBEAT)
    stream.send(event(60, project="staging"))
    assert stream.tick(70) == [SILENT]


def test_too_many_pairs_raise_a_finding(monkeypatch):
    monkeypatch.setattr(processor, "MAX_PAIRS", 2)
    stream = Stream(check(agent="*"))
    stream.send(*(event(1, agent=name) for name in "abc"))
    assert stream.tick(2) == ["headwater/cap_reached/checked_pairs"]
    assert stream.tick(DAY) == []


def test_too_many_waiting_messages_raise_a_finding(monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGES", 100)
    stream = Stream(check(delivery={"within": "1d"}))
    stream.send(*(event(number / 100, "accepted", id=str(number)) for number in range(11_000)))
    assert stream.tick(200) == ["headwater/cap_reached/message_ids"]


def test_state_stops_growing():
    stream = Stream(HEARTBEAT | {"expect": {"min": 1, "per": "1h"}, "delivery": {"within": "5m", "lookback": "1h"}})
    sizes = []
    for day in range(6):
        for at in range(day * DAY, (day + 1) * DAY, 300):
            stream.send(event(at, "accepted", id=f"{at:09}"), event(at + 1, "delivered", id=f"{at:09}"))
        sizes.append(len(stream.processor.snapshot()))
    assert sizes[-1] < 1.5 * sizes[1]


def model_call(at, error_class=None, **fields):
    fields = {"capability": None, "provider": "openai", "status": "error" if error_class else "ok"} | fields
    return event(at, "llm_call", error_class=error_class, **fields)


@pytest.mark.parametrize(("error_class", "code"), [("auth", "auth_failure"), ("quota", "quota_exhausted")])
@pytest.mark.parametrize(("checked", "named"), [("invoice", None), ("*", None), ("invoice", "invoice")])
def test_a_refused_call_of_a_checked_agent_alerts_until_its_provider_answers(error_class, code, checked, named):
    stream, key = Stream(check(capability=checked)), f"clerk/{named or '-'}/{code}/openai/llm_call"
    events = [
        event(1),
        model_call(2, "rate_limit", capability=named),
        model_call(3, error_class, capability=named, detail="HTTP 401"),
        model_call(4, error_class, capability=named, agent="unchecked"),
        model_call(5, capability=named, provider="anthropic"),
        event(6),
        model_call(20, capability=named),
    ]
    stream.send(*events[:3])
    assert stream.tick(3) == [key]
    stream.restart()
    stream.send(*events[3:-1])
    assert stream.tick(19) == [key] == [each.key for each in evaluate(stream.rules, events, NOON + 19).findings]
    stream.send(events[-1])
    assert stream.tick(22) == [] == evaluate(stream.rules, events[::-1], NOON + 22).findings


def test_a_project_with_countless_agents_gives_way_to_another(monkeypatch):
    monkeypatch.setattr(processor, "MAX_PAIRS", 50)
    stream = Stream(check(project="*", agent="*", heartbeat={"every": "1m"}))
    stream.send(event(0.1, project="noisy"), event(0.5, project="noisy"))
    stream.send(*(event(1, project="noisy", agent=str(number)) for number in range(200)), event(2, project="quiet"))
    stream.tick(100)
    assert {each.project for each in stream.open if each.key == SILENT} == {"noisy", "quiet"}
    assert [each.project for each in stream.open if each.code == "cap_reached"] == ["noisy"]


WEEKDAYS = check(schedule={"cron": "0 14 * * mon-fri", "grace": "10m", "tz": "Europe/Paris"})
MISSED = "clerk/invoice/missed_run"
HOUR = 3600


def test_a_scheduled_job_is_missed_after_its_grace_and_not_at_the_weekend():
    stream = Stream(WEEKDAYS)
    stream.send(*(event(day * DAY + HOUR + 300) for day in range(3)))
    assert stream.tick(5 * DAY + HOUR + 600) == []
    assert stream.tick(5 * DAY + HOUR + 605) == [MISSED]
    assert (stream.open[0].opened_at, stream.open[0].data["dueAt"]) == (
        "2027-02-15T13:10:00.000Z",
        "2027-02-15T13:00:00Z",
    )
    stream.send(event(6 * DAY + HOUR))
    assert stream.tick(6 * DAY + HOUR + 5) == []


def test_a_new_schedule_waits_for_its_first_run():
    stream = Stream(WEEKDAYS)
    assert stream.tick(HOUR + 600) == []
    assert stream.tick(HOUR + 605) == [MISSED]


def test_a_schedule_follows_its_zone_when_the_clocks_go_back():
    rules = parse_rules({"checks": [check(schedule={"cron": "30 2 * * *", "tz": "Europe/Paris"})]})
    ran = [event(parse_time(f"2027-10-31T{time}Z") - NOON) for time in ("00:30:05", "01:10:00")]
    assert evaluate(rules, ran, parse_time("2027-11-01T01:34:00Z")).healthy
    assert not evaluate(rules, ran, parse_time("2027-11-01T01:35:00Z")).healthy


@pytest.mark.parametrize("cron", ["0 25 * * *", "daily", "0 0 30 2 *", "* * * * * *", 5])
def test_a_bad_cron_expression_is_an_error(cron):
    with pytest.raises(RulesError, match=r"checks\[0\].schedule.cron: .* is not a cron expression"):
        Stream(check(schedule={"cron": cron}))
