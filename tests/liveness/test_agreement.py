"""On random histories, the stream, the one-off evaluation and a plain reading of the rules all agree."""

import json
import random

import pytest

from headwater_pipeline.checking.log import PulseLine, decode_for_liveness
from headwater_pipeline.files import decode_blocks
from headwater_processors.liveness import evaluate
from headwater_schemas.event import FIELDS_BY_TYPE
from headwater_schemas.rules import parse_rules
from tests.support.liveness import NOON, Stream, check, event

END = 4 * 3600
NAMES = [("clerk", "invoice"), ("clerk", "mail"), ("cook", "mail"), ("cook", None), ("a/b", "-"), ("idle", None)]


def random_checks(rng):
    def expect():
        hours = rng.choice([{}, {"during": "13:00-15:30"}, {"during": "14:10-02:00"}, {"days": "wed-fri"}])
        return {"min": rng.randint(1, 4), "per": rng.choice(["5m", "20m", "1h"]), **hours}

    checks = []
    for agent, capability in rng.sample([*NAMES[:3], ("c*", "mail"), ("cook", "*"), ("*", "*"), ("no*", "x")], 3):
        rules = {
            "heartbeat": {"every": rng.choice(["3m", "20m"])},
            "expect": [expect() for _ in range(rng.randint(1, 2))],
            "streak": {"failures": rng.randint(1, 3)},
            "delivery": {"within": "10m", "lookback": rng.choice(["30m", "24h"])},
        }
        rules = {name: rule for name, rule in rules.items() if rng.random() < 0.7}
        if "expect" in rules and rng.random() < 0.5:
            rules["cap"] = {"max": rng.randint(1, 8), "per": rng.choice(["day", "1h"]), "tz": "Australia/Brisbane"}
        checks.append(check(agent=agent, capability=capability, **rules))
    return checks


def random_events(rng, delays):
    events = []
    for _ in range(rng.randint(1, 150)):
        agent, capability = rng.choice(NAMES)
        kinds = ["run", "action", "accepted", "delivered", "failed", "failed"] if capability else list(FIELDS_BY_TYPE)
        at = rng.randrange(0, END + 1, 60)
        fields = {
            "target": rng.choice([None, "bank"]),
            "id": rng.choice([None, *"abcdef"]),
            "error_class": rng.choice([None, None, "timeout", "auth", "quota", "input"]),
            "detail": rng.choice([None, str(at)]),
        }
        arrived = min(END, at + rng.choice(delays))
        events.append(event(at, rng.choice(kinds), arrived, agent=agent, capability=capability, **fields))
    return sorted(events, key=lambda each: each.arrived)


def verdicts(findings):
    return sorted((finding.key, finding.severity, finding.detail, json.dumps(finding.data)) for finding in findings)


@pytest.mark.parametrize("seed", range(150))
def test_a_stream_restored_anywhere_ends_as_check_does(seed):
    rng = random.Random(seed)
    live = seed % 2 == 0
    checks, events = random_checks(rng), random_events(rng, [0, 0, 2, 90, 3000] if live else [0])
    steady, restarted = (Stream(*checks, since=0 if live else None) for _ in range(2))
    for stream in (steady, restarted):
        stream.tick(-1)
        for each in events:
            stream.send(each)
            if stream is restarted and rng.random() < 0.3:
                stream.restart()
        stream.finish(END)

    assert restarted.outputs == steady.outputs
    expected = evaluate(steady.rules, events, NOON + END).findings
    if live:
        # One partition cannot know that a pattern matched nobody, and a pair that was found late is in its grace.
        first = {(each.agent, each.capability): each.arrived for each in reversed(events)}

        def comparable(finding):
            found_at = first.get((finding.agent, finding.capability), NOON)
            return "*" not in finding.agent and found_at <= NOON + END - 3600

        assert verdicts(filter(comparable, steady.open)) == verdicts(filter(comparable, expected))
    else:
        assert verdicts(steady.open) == verdicts(expected)


@pytest.mark.parametrize("seed", range(60))
def test_deadlines_alone_keep_the_stream_in_step_with_check(seed):
    rng = random.Random(seed)
    checks, events = random_checks(rng), random_events(rng, [0])
    stream = Stream(*checks, since=None)
    stream.tick(-3600)
    waiting = events[::-1]
    for now in range(int(events[0].ts - NOON) + 30, END + 7200, 300):
        while waiting and waiting[-1].arrived <= NOON + now:
            stream.send(waiting.pop())
        assert stream.tick(now) == sorted(each.key for each in evaluate(stream.rules, events, NOON + now).findings)


@pytest.mark.parametrize("seed", range(100))
def test_counts_are_those_of_a_plain_reading(seed):
    rng = random.Random(seed)
    rules = check(
        expect={"min": 999, "per": "2h"}, streak={"failures": 1}, delivery={"within": "10m", "lookback": "1h"}
    )
    events = [each for each in random_events(rng, [0, 9000]) if each.capability == "invoice"]
    now = NOON + END
    accepted, delivered, failed = (
        {each.id for each in events if each.type == kind and each.id} for kind in ("accepted", "delivered", "failed")
    )
    outputs = [each for each in events if each.type in ("action", "accepted", "delivered")]
    recent = [each for each in events if each.type == "accepted" and each.id and each.ts > now - 4200]
    expected = {
        "undelivered": len({each.id for each in recent if each.id in failed or now - each.ts >= 600} - delivered)
    }
    for each in sorted(events, key=lambda each: each.ts):
        lane = f"/{each.target or '-'}/-"
        if each in outputs:
            expected = {key: count for key, count in expected.items() if not key.endswith(lane)}
        elif each.type == "failed" and each.error_class != "input":
            key = {"auth": "auth_failure", "quota": "quota_exhausted"}.get(each.error_class, "failure_streak") + lane
            expected[key] = expected.get(key, 0) + 1
    expected = {key: count for key, count in expected.items() if count}
    expected["below_expected"] = sum(
        each.ts > now - 7200 and not (each.type == "delivered" and each.id in accepted) for each in outputs
    )

    found = evaluate(parse_rules({"checks": [rules]}), [*events, event(0, "run")], now).findings

    assert {each.key.removeprefix("clerk/invoice/"): each.data["count"] for each in found} == expected


ODD_VALUES = {
    "ts": [1802260740, 1802260740123.5, "1802260740", "2027-02-10T11:59:00", "2027-02-10 11:59:00z", "2027-02-10",
           "2027-02-10T17:25:00.1234567+05:30", "2027-02-30T00:00:00Z", "0001-01-01T00:00:00Z", 12, True, None],
    "agent": ["cook", "Clerk", "caf\u00e9", "", None], "action": ["send", None, ""],
    "type": ["Action", " failed", "llm_call", "ping", 1],
    "capability": [None, "", "x" * 257, 5],
    "id": [7, -1, 7.0, 7.5, 2**70, True, "", None, []],
    "error_class": ["AUTH", " quota ", "Timeout", "", 3],
    "target": ["", None, 4, "t"], "Target": ["t"], " action": ["a"], "project": ["p", "", None, 9],
    "event_id": ["e", 5, ""], "run_id": ["r", 5, []], "score": [7, "x"], "arrived": [1], "extra": ["x"],
    "host": ["h", 1, 1.5, 1e999, None, True, {"a": [1]}], "Host": ["h"], "a b": [1],
}  # fmt: skip


@pytest.mark.parametrize("seed", range(20))
def test_the_narrow_decoder_agrees_with_the_general_one(seed):
    rng = random.Random(seed)

    def line():
        fields = {"ts": "2027-02-10T11:59:00Z", "agent": "clerk", "capability": "invoice", "type": "failed"}
        fields |= {name: rng.choice(ODD_VALUES[name]) for name in rng.sample(list(ODD_VALUES), rng.randint(0, 2))}
        return rng.choice([json.dumps(fields)] * 20 + ["", "{cut", "[1]"]).encode() + b"\n"

    def read(decode):
        decoded = list(decode(iter(blocks)))
        events = [[getattr(each, name) for name in PulseLine.__struct_fields__] for some, _ in decoded for each in some]
        # Digits past the microsecond may be rounded either way.
        return [(round(ts, 4), rest) for ts, *rest in events], [each for _, bad in decoded for each in bad]

    blocks = [b"\n", *(b"".join(line() for _ in range(rng.randint(1, 2))) for _ in range(300))]

    assert read(decode_for_liveness) == read(decode_blocks)
    assert any(isinstance(each, PulseLine) for some, _ in decode_for_liveness(iter(blocks)) for each in some)
