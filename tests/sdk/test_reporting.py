from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import headwater
from headwater.tracing import streams


def test_each_helper_sends_its_event(events):
    with headwater.run(run_id="r"), headwater.agent("clerk"):
        headwater.goal("refund", success_criteria="money back", deadline=timedelta(hours=1), budget_usd=2)
        headwater.plan(["find", {"id": "pay", "depends_on": ["find"]}])
        headwater.memory("read", "address", revision=2)
        headwater.verification("ledger", False, next_action="retry")
        headwater.recovery("retry")
        request = headwater.approval(tool="refund")
        headwater.approval("granted", id=request, tool="refund")
        saved = headwater.checkpoint()
        headwater.change("model", "small", "large")
    expected = [
        {"type": "goal", "goal": "refund", "success_criteria": ["money back"], "budget_usd": 2},
        {"type": "plan", "tasks": [{"id": "find"}, {"id": "pay", "depends_on": ["find"]}]},
        {"type": "memory", "op": "read", "key": "address", "revision": 2},
        {"type": "verification", "verifier": "ledger", "result": "fail", "next_action": "retry"},
        {"type": "recovery", "strategy": "retry"},
        {"type": "approval", "id": request, "decision": "requested", "tool": "refund"},
        {"type": "approval", "id": request, "decision": "granted"},
        {"type": "checkpoint", "id": saved},
        {"type": "change", "what": "model", "before": "small", "after": "large"},
    ]
    for event, fields in zip(events()[1:-2], expected, strict=True):
        assert event.items() >= {**fields, "run_id": "r", "agent": "clerk"}.items()
    assert datetime.fromisoformat(events.one("goal")["deadline"]) > datetime.now(UTC)


def test_tokens_are_coalesced_and_none_is_lost(events, monkeypatch):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(streams, "time", clock)
    with headwater.stream() as stream:
        for _ in range(1000):
            stream.tokens(2)
            clock.now += 0.01
    stream.tokens(5)
    counts = [event["count"] for event in events("tokens")]
    assert sum(counts) == 2000 and counts[0] == 2 and 35 <= len(counts) <= 42
    assert events.live() == ["start", *["tokens"] * len(counts), "finish"]


def test_overlapping_work_shares_one_stream(events):
    with headwater.run(), headwater.stream() as stream:
        stream.tokens()
        with headwater.tool("outer"), headwater.tool("inner"):
            pass
        stream.tokens()
    assert events.live() == ["start", "tokens", "tool_start", "tool_start", "tool_end", "tool_end", "tokens", "finish"]


def test_a_call_that_has_yet_to_produce_goes_back_to_thinking_when_its_sibling_ends(events):
    with headwater.run(), headwater.stream(), headwater.stream() as quick:
        quick.tokens()
    assert events.live() == ["start", "tokens", "finish", "start", "finish"]
