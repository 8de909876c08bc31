"""Silence with no rule: a crash, a missed job and a morning with no start page, and nights and weekends do not."""

import pytest
from msgspec.json import Encoder

from benchmarks.fleet import START
from headwater_pipeline.engine.in_process import Engine
from headwater_schemas.decoding import decode_lines
from headwater_schemas.incident import Incident
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import parse_time
from tests.support.small_runs import DAY, HOUR, MINUTE, causes, run, runs


def office(days, gap=120):
    """The first day is a Tuesday."""
    return [event for day in days for event in runs(day * DAY, day * DAY + 9 * HOUR, gap)]


def hours_in(incidents):
    return [round((parse_time(each.opened_at) - START) / HOUR) for each in incidents]


def test_only_the_first_evening_pages_in_two_working_weeks(told):
    weekdays = [day for day in range(15) if day % 7 not in (4, 5)]
    assert hours_in(told(office(weekdays))) == [10]


def test_a_morning_on_which_it_does_not_start_pages(told):
    assert hours_in(told(office([0, 1, 2]), now=START + 3.5 * DAY)) == [10, 74]


def test_an_outage_does_not_excuse_the_same_hour_next_day(told):
    events = runs(0, 2 * HOUR, 30) + runs(2.5 * HOUR, 26 * HOUR, 30)
    assert hours_in(told(events, now=START + 26.5 * HOUR)) == [2, 26]


def test_a_script_that_has_finished_is_not_silent(told):
    assert told(runs(0, 10 * MINUTE, 1), now=START + DAY) == []


@pytest.mark.parametrize("period", [5 * MINUTE, HOUR, DAY])
def test_a_job_pages_once_when_it_misses_a_run(told, period):
    events = [event for beat in (*range(8), *range(11, 16)) for event in run(beat * period + beat % 3)]
    (incident,) = told(events)
    assert 8 < (parse_time(incident.opened_at) - START) / period < 9
    assert ("missed its schedule" in incident.text, incident.resolved_at is not None) == (True, True)


def test_a_crash_is_one_page_though_its_streams_stall_and_its_runs_are_abandoned_later(told):
    stream = [{"type": "start"}, {"type": "tokens", "count": 5}]
    cut = [event for at in (117, 117.5, 118, 118.2) for event in run(at, more=stream, end=False)]
    (incident,) = told([*runs(0, 116, 1), *cut, *runs(300, HOUR, 5)])
    assert (causes([incident]), len(incident.findings)) == ([("alert", "service:desk")], 9)
    assert parse_time(incident.resolved_at) - START < 320


def test_without_a_service_the_agent_that_begins_runs_is_named(told):
    events = [{name: value for name, value in event.items() if name != "service"} for event in runs(0, HOUR)]
    assert causes(told(events, now=START + 2 * HOUR)) == [("alert", "agent:clerk")]


def test_the_time_that_headwater_was_away_is_no_part_of_a_silence():
    engine, outputs = Engine(), []
    engine.configure(parse_rules({}), START)
    events = sorted(decode_lines(Encoder().encode_lines(runs(0, HOUR, 20)))[0], key=lambda event: event.ts)
    for event in events:
        event.arrived = event.ts
        outputs += engine.advance(event.ts - 0.001)
        engine.offer_events([event])

    def incidents_by(seconds):
        for second in seconds:
            outputs.extend(engine.advance(events[-1].ts + second))
        return [each for each in outputs if isinstance(each, Incident)]

    assert incidents_by([1, HOUR, *range(HOUR + 10, HOUR + 120, 10)]) == []
    assert len(incidents_by(range(HOUR + 120, HOUR + 1200, 10))) == 1


@pytest.mark.parametrize(("others_gap", "count"), [(60, 1), (300, 0)])
def test_a_lull_is_given_longer_while_the_other_services_thin_out_too(told, others_gap, count):
    lull = 4 * HOUR, 5.5 * HOUR
    shop = [*runs(0, lull[0], 60, service="shop"), *runs(*lull, others_gap, service="shop")]
    assert len(told([*runs(0, lull[0], 180, seed=1), *shop], now=START + lull[1])) == count


def test_a_service_of_ten_runs_a_minute_is_missed_within_three_minutes(told):
    assert len(told(runs(0, 50 * MINUTE, 6), now=START + 53 * MINUTE)) == 1


def test_a_few_irregular_runs_are_no_promise_of_more(told):
    events = [event for hour in (0, 1, 2, 3, 25, 25.5) for event in run(hour * HOUR)]
    assert hours_in(told(events, now=START + 27 * HOUR)) in ([], [4], [5])


def test_a_service_that_dies_again_pages_though_another_never_came_back(told):
    a = [*runs(0, 1500, service="a", agent="x"), *runs(2200, 4000, service="a", agent="x")]
    first, second = told([*a, *runs(0, 1500, service="b", agent="y")], now=START + 5000)
    assert (first.title, second.title) == ("b has gone silent", "a has gone silent")
