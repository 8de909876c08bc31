import random

import pytest

from benchmarks.live_quality import STYLES, score
from benchmarks.live_streams import EPOCH, FAULTY, Script, as_burst, delayed, detect, episodes
from headwater_schemas.finding import Finding
from headwater_schemas.times import iso, parse_time


def found(script, **options):
    return episodes(detect(script.end().events, **options))


def warm(**options):
    return Script(**options).routine(5).begin()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("speed", "severities"), [(1.3, []), (2, ["warn"]), (2.7, ["warn"]), (3.5, ["alert"])])
def test_a_sustained_jump_is_one_spike_with_a_frozen_baseline(style, speed, severities):
    script = Script(style=style).say("start").write(10).write(120, speed)
    calm_at = script.now
    spikes = found(script.write(30))
    assert [each.severity for each in spikes] == severities
    for spike in spikes:
        assert spike.data["baseline"] == pytest.approx(50, rel=0.06)
        assert parse_time(spike.opened_at) <= EPOCH + 15
        assert parse_time(spike.resolved_at) == pytest.approx(calm_at + 5, abs=1.5)


def test_a_spike_opens_as_a_warning_and_is_seldom_revised():
    outputs = detect(Script().say("start").write(10).write(60, 6).end().events)
    severities = [each.severity for each in outputs if isinstance(each, Finding)]
    assert (severities[0], severities[-1]) == ("warn", "alert")
    assert len(severities) <= 5


@pytest.mark.parametrize("style", ["counts", "samples"])
@pytest.mark.parametrize(("speed", "count"), [(2, 0), (3, 0), (4.5, 1)])
@pytest.mark.parametrize("gap", [0.25, 1])
def test_a_lone_burst_needs_four_times_the_peak(style, speed, count, gap):
    assert len(found(Script(style=style, gap=gap).say("start").write(10).write(1, speed).write(10))) == count


@pytest.mark.parametrize(("seconds", "to_speed", "count"), [(60, 3, 1), (40, 2.2, 1), (90, 2.5, 1), (60, 1.25, 0)])
def test_a_climb(seconds, to_speed, count):
    spikes = found(Script().say("start").write(10).write(seconds, 1, to_speed))
    assert [each.data["shape"] for each in spikes] == ["climb"] * count


def test_a_request_that_runs_away_from_its_start_is_measured_against_the_agent():
    assert found(warm().write(20, 2.2)) == []
    assert [each.data["baseline_of"] for each in found(warm().write(20, 4))] == ["agent"]


def test_one_runaway_does_not_hide_the_next_but_a_faster_model_is_learned():
    script = Script().routine(30)
    for _ in range(12):
        script.begin().write(10, 4).end()
    assert 2 <= len(found(script)) <= 5


@pytest.mark.parametrize("pause", [3, 8])
def test_a_backlog_after_a_pause_is_no_spike(pause):
    assert found(warm().write(10).wait(pause).put(50 * pause, pause).write(10)) == []
    assert found(warm().write(10).wait(pause).write(pause / 4, 5).write(10)) == []


def test_a_smaller_total_starts_a_new_count():
    script = Script(style="totals", made=10**6).say("start").write(10)
    script.made = 5000
    assert found(script.write(20)) == []


@pytest.mark.parametrize("run_id", [None, "shared"])
def test_parallel_requests_in_one_stream_are_no_spike(run_id):
    events = Script(run_id=None).routine(5).events
    for n in range(6):
        events += Script(run_id=run_id, now=EPOCH + 500 + 5.1 * n).say("start").write(40).end().events
    assert episodes(detect(events)) == []


def test_a_request_that_never_finished_does_not_hide_later_spikes():
    script = Script(run_id=None).say("start").write(5).wait(6).say("start").write(10).write(10, 2)
    assert [each.code for each in found(script)] == ["spike"]


def flap(changes, every, states=("stuck", "active")):
    script = Script().say("start").write(3)
    for n in range(changes):
        script.say("sample", state=states[n % 2]).write(every)
    return script


@pytest.mark.parametrize(
    ("script", "severities"),
    [
        (flap(3, 0.5), []),
        (flap(4, 0.5), ["warn"]),
        (flap(5, 0.5, ("hallucinating", "stuck")), ["warn"]),
        (flap(6, 0.5), ["alert"]),
        (flap(12, 1.5), []),
        (flap(12, 0.25, ("thinking", "active")), []),
        (flap(12, 0.25, ("stuck", "stuck")), []),
    ],
)
def test_thrash_counts_changes_that_involve_trouble(script, severities):
    assert [(each.code, each.severity) for each in found(script)] == [("thrash", each) for each in severities]


def test_thrash_resolves_after_five_quiet_seconds():
    [thrash] = found(flap(4, 0.5).write(20))
    assert (thrash.opened_at, thrash.resolved_at) == (iso(EPOCH + 4.5), iso(EPOCH + 9.5))


def test_thresholds_come_from_the_rules():
    rules = {"live": {"agent": "writer", "spike_ratio": 2.4, "thrash_changes": 2}}
    assert [each.code for each in found(flap(2, 0.5).write(10).write(20, 2), rules=rules)] == ["thrash"]


@pytest.mark.parametrize("seed", range(3))
def test_late_events_and_bursts_give_a_files_verdicts(seed):
    script = Script(noise=0.1, gap=0.5, rng=random.Random(seed)).routine(4)
    for kind in ("runaway", "flapping", "climb"):
        FAULTY[kind][2](script.begin().write(12))
        script.end().routine(1)
    script.begin().write(12).write(8, 4).write(20).write(8, 4).say("run_end")

    def verdicts(events, **options):
        return [(each.code, each.run_id, each.severity) for each in episodes(detect(events, **options))]

    expected = verdicts(script.events)
    assert len(expected) == 5
    assert verdicts(delayed(script.events, 3, seed), live=True) == expected
    assert verdicts(as_burst(script.events, script.now, seed), live=True) == expected
    backfill = episodes(detect(as_burst(script.events, script.now + 86_400, seed), live=True))
    assert [each.historic for each in backfill] == [True] * 5


def test_precision_and_recall_on_noisy_streams():
    result = score(range(1000, 1003), "counts")
    assert min(result.precision, result.recall) >= 0.94
