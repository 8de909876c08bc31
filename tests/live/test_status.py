import pytest
from msgspec.structs import replace

from benchmarks.live_streams import EPOCH, Script, detect, episodes
from headwater_processors.live import processor
from headwater_processors.processor import Placement
from headwater_schemas.event import Event
from headwater_schemas.rules import parse_rules
from headwater_schemas.status import AgentStatus


def statuses(events, **options):
    return [each for each in detect(events, **options) if isinstance(each, AgentStatus)]


def last(script, **options):
    [status] = statuses(script.events, **{"after": 0} | options)
    return status


def test_what_was_never_supplied_stays_unknown():
    status = last(Script().say("run", capability="mail"))
    assert status == AgentStatus(project="default", agent="writer", at=EPOCH, last_seen=EPOCH)


@pytest.mark.parametrize("style", ["counts", "totals", "samples"])
def test_a_streaming_agent(style):
    status = last(Script(style=style).say("start").wait(1.75).write(20))
    assert (status.state, status.open_streams, status.progress) == ("active", 1, None)
    assert status.token_rate == pytest.approx(50, rel=0.05)
    assert status.ttft_ms == (2250 if style == "totals" else 2000)
    assert status.token_gap_ms == (None if style == "samples" else 250)
    assert (status.health_rate, status.health_latency, status.hallucination_risk) == (100, None, None)
    assert status.health_before_findings > 95


def test_time_to_first_token_counts_from_the_last_tool():
    assert last(Script().say("start").write(2).tool(40).wait(0.5).write(1)).ttft_ms == 750


def test_streams_roll_up():
    script = Script(run_id="waits").say("tool_start", tool="sql").say("sample", progress=0.2)
    for run_id in "ab":
        script.events += Script(run_id=run_id).say("start").say("sample", progress=0.5).write(10).events
    status = last(script)
    assert (status.state, status.open_streams, status.tool) == ("active", 3, "sql")
    assert (status.token_rate, status.progress) == pytest.approx((100, 0.4), rel=0.05)


def test_trouble_holds_until_a_sample_changes_it():
    script = Script().say("start").wait(1).say("sample", state="stuck").write(2).tool(1)
    assert (last(script).state, last(script).state_since) == ("stuck", EPOCH + 1)
    assert last(script.say("sample", state="active")).state == "active"


@pytest.mark.parametrize("seconds", [1, 10])
def test_a_hung_stream_shows_no_rate_and_poor_health(seconds):
    status = last(Script().say("start").write(seconds), after=8)
    assert (status.token_rate, status.health_rate) == (0, 0)
    assert status.health_before_findings < 50


def test_the_configured_band_wins_over_the_learned():
    status = last(Script().say("start").write(10), rules={"live": {"rate_low": 100, "rate_high": 200}})
    assert (status.rate_low, status.rate_high, status.health_rate) == pytest.approx((100, 200, 50), rel=0.05)


def test_latency_needs_four_samples_and_risk_is_one_less_confidence():
    script = Script()
    for latency in (100, 100, 200):
        script.say("sample", latency_ms=latency, confidence=0.75)
    assert (last(script).health_latency, last(script).hallucination_risk) == (None, 0.25)
    status = last(script.say("sample", latency_ms=200))
    assert (status.latency_trend, status.health_latency, status.state) == (2, 50, None)


def test_errors_count_and_change_no_state():
    script = Script().say("start").say("error").say("tool_call", status="error")
    for _ in range(8):
        script.say("llm_call")
    status = last(script)
    assert (status.state, status.errors, status.error_rate, status.health_errors) == ("thinking", 2, 0.2, 60)


def test_statuses_come_each_second_while_streaming_and_stop_when_idle():
    sent = statuses(Script(gap=0.05).say("start").write(30).end().events, live=True, after=3600)[:-1]
    assert 25 <= len(sent) <= 35
    assert (sent[-1].state, sent[-1].token_rate) == ("complete", 0)
    assert sent[-1].at < EPOCH + 35


def test_an_agent_without_streams_is_reported_at_once_and_then_slowly():
    script = Script()
    for _ in range(300):
        script.say("llm_call").wait(0.1)
    sent = statuses(script.events, live=True)[:-1]
    assert sent[0].at < EPOCH + 1
    assert len(sent) <= 8
    assert sent[-1].last_seen == script.events[-1].arrived


def test_a_stream_that_never_finishes_expires():
    status = last(Script().say("start"), after=3700)
    assert (status.state, status.open_streams) == ("idle", 0)


@pytest.mark.parametrize(("cap", "field"), [("MAX_AGENTS", "agent"), ("MAX_STREAMS", "run_id")])
def test_a_cap_raises_a_finding_until_there_is_room(monkeypatch, cap, field):
    monkeypatch.setattr(processor, cap, 2)
    script = Script()
    for name in "abc":
        script.say("finish", **{field: name})
    [finding] = episodes(detect(script.events, after=2 * 86_400))
    assert (finding.code, finding.resolved_at is not None) == ("cap_reached", True)


def test_a_busy_agent_forgets_finished_streams_soon_and_a_late_event_reopens_none():
    events = [
        each for run in range(300) for each in Script(run_id=f"r{run}").say("start").write(1).say("finish").events
    ]
    live = processor.LiveProcessor(Placement())
    live.configure(parse_rules({}), EPOCH)
    live.process(sorted(events, key=lambda each: each.arrived))
    crowded = len(live.snapshot())
    for second in range(1, 10):
        live.tick(EPOCH + second)
    assert len(live.snapshot()) < crowded / 3
    late = Event(ts=EPOCH + 0.5, arrived=EPOCH + 10, agent="writer", run_id="r7", type="tokens", count=5)
    live.process([late, replace(late, run_id="r8", type="start", ts=EPOCH + 10)])
    for second in range(10, 13):
        live.tick(EPOCH + second)
    assert live.drain()[-1].open_streams == 1
