"""A run's labels, its flags, and where it failed."""

import pytest

from headwater_schemas.run import OpenRun
from tests.support.runs import call, end, event, fail, play, step

LABELS = {
    "service": "shop",
    "environment": "prod",
    "session_id": "s1",
    "user_id": "u1",
    "tenant": "north",
    "app_run_id": "order-7",
    "version": "v1",
}


def model_call(agent="a", status="ok", **fields):
    return event("llm_call", agent, status=status, **fields)


def test_each_label_is_the_first_given_on_any_event():
    events = [step(**{name: value}) for name, value in LABELS.items()]
    [summary] = play(*events, end(**dict.fromkeys(LABELS, "later"))).summaries
    assert {name: getattr(summary, name) for name in LABELS} == LABELS


def test_an_open_run_and_its_findings_carry_its_labels():
    driver = play(event("run_start", **LABELS), fail(flags=["malformed"]), fail(), fail())
    [listed], [finding] = driver.of(OpenRun), driver.findings
    assert {name: getattr(listed, name) for name in LABELS} == LABELS
    shown = {name: LABELS[name] for name in ("service", "environment", "tenant", "version")}
    assert shown.items() <= finding.data.items()


def test_flags_are_listed_once_and_counted_by_agent():
    cut = model_call("b", reason="length")
    [summary] = play(
        cut, cut, call(result_bytes=2), step(flags=["refusal"]), model_call(reason="stop"), end()
    ).summaries
    assert summary.flags == ["truncated", "empty", "refusal"]
    assert (summary.agents["a"].flags, summary.agents["b"].flags) == ({"empty": 1, "refusal": 1}, {"truncated": 2})


def test_a_score_neither_opens_nor_revises_a_run():
    score = event("score", name="thumbs", score=0.0)
    assert play(score, wait=2000).outputs == []
    [summary] = play(step(), end(), event("score", at=60, name="thumbs", score=0.0), wait=2000).summaries
    assert (summary.revision, summary.events, summary.score) == (1, 2, None)


OVERLOADED = model_call("b", "error", error_class="overloaded", detail="HTTP 529 overloaded_error")
REFUSED = fail("search", error_class="ConnectError", detail="connection refused")
WRAPPED = {"status": "error", "error_class": "RequestFailed"}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([OVERLOADED, step("b", **WRAPPED), step(**WRAPPED), end(**WRAPPED)], ("b", None, "HTTP 529 overloaded_error")),
        ([REFUSED, step(status="ok"), end(**WRAPPED)], ("a", "search", "ConnectError: connection refused")),
        ([REFUSED, model_call(), end(reason="max_turns")], ("a", None, "max_turns")),
        ([REFUSED, model_call(), end("error")], ("a", "search", "ConnectError")),
        (
            [OVERLOADED, model_call("b"), step("c", status="error", detail="no JSON"), end("error")],
            ("c", None, "no JSON"),
        ),
        ([step("b")], ("b", None, "no event for 15m")),
        ([OVERLOADED, end()], (None, None, None)),
    ],
)
def test_a_failed_run_names_what_brought_it_down(events, expected):
    [summary] = play(*events, wait=1000).summaries
    assert (summary.failed_agent, summary.failed_tool, summary.error) == expected
