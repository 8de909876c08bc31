"""Faults that users of other tools reported, and real instrumentations on a script that goes wrong.

`faults/` was captured with langfuse 5.3.0, mlflow-tracing 3.19.0, OpenInference's instrumentations of LangChain 0.1.90,
OpenAI 0.1.81 and Anthropic 3.1.0, OpenLLMetry 0.62.4, and opentelemetry-instrumentation-openai-v2 2.4b0.
"""

import json

import pytest

from headwater_pipeline.analysis import Analyzer
from headwater_schemas.rules import parse_rules
from tests.support.traces import CAPTURE_DIRECTORY, Live, capture, decoded, from_file, of_type

REPORTED = json.loads((CAPTURE_DIRECTORY / "reported" / "truth.json").read_text())


@pytest.mark.parametrize("name", REPORTED)
def test_a_reported_fault_gives_the_right_values(name):
    truth, analyzer = REPORTED[name], Analyzer(parse_rules({}))
    for body in capture(f"reported/{name}"):
        analyzer.add_spans(decoded(body))
    analysis = analyzer.run()
    found = analysis.totals | {"cost_usd": round(analysis.totals["cost_usd"], 8)}
    assert {key: found[key] for key in truth["totals"]} == truth["totals"]
    codes = {finding.code for finding in analysis.findings}
    assert codes >= set(truth["must"])
    assert codes.isdisjoint(truth["must_not"])


def live(*bodies):
    return Live(restarting=True).send(*bodies).wait(9).events()


@pytest.mark.parametrize("read", [from_file, live])
@pytest.mark.parametrize("name", ["langfuse", "mlflow", "openinference", "openllmetry"])
def test_an_agent_that_goes_wrong_looks_the_same_in_every_dialect(name, read):
    bodies = capture(f"faults/{name}-langgraph")
    events = read(*bodies)
    calls = of_type(events, "llm_call")
    assert [(call.input_tokens, call.cached_tokens, call.output_tokens) for call in calls] == [(1000, 300, 50)] * 4
    assert [call.flags for call in calls] == [["frustration"], None, None, ["refusal"]]
    assert [(call.tool, call.status, call.flags) for call in of_type(events, "tool_call")] == [
        ("missing", "error", None),
        ("reserve", "error", None),
        ("search", "ok", ["empty"]),
    ]
    labels = {(event.agent, event.service, event.session_id, event.user_id, event.tenant) for event in events}
    assert labels == {("clerk", "shop", "t-1", "u-1", "acme")}
    assert "tides" not in repr([decoded(body) for body in bodies])


@pytest.mark.parametrize("read", [from_file, live])
@pytest.mark.parametrize("name", ["langfuse", "mlflow", "openinference", "openai-v2", "openai-v2-details"])
def test_model_clients_look_the_same_in_every_dialect(name, read):
    calls = of_type(read(*capture(f"faults/{name}-clients")), "llm_call")
    flex, *_, claude, refused = sorted(calls, key=lambda call: call.ts)
    assert (flex.model, flex.service_tier, flex.input_tokens, flex.output_tokens) == ("gpt-5", "flex", 1000, 50)
    assert sorted(flex.flags) == ["frustration", "refusal"]
    assert (claude.input_tokens, claude.cached_tokens, claude.cache_write_tokens) == (1000, 300, 200)
    assert (refused.model, refused.error_class, refused.flags) == ("gpt-5", "rate_limit", None)
