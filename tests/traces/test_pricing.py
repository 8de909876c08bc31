import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from headwater_pipeline.ingest.pricing import Pricer
from headwater_schemas.event import Event
from headwater_schemas.rules import RulesError, parse_rules

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()


def cost(model, prices=None, **fields):
    given = {"ts": NOON, "agent": "a", "type": "llm_call", "input_tokens": 10**5, "output_tokens": 0} | fields
    event = Event(model=model, **given)
    Pricer(parse_rules({"prices": prices} if prices else {})).price(event)
    return event.cost_usd


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "deepseek", "perplexity", "x-ai"])
def test_it_agrees_with_genai_prices_on_tiers_caches_and_times(provider):
    chance, compared = random.Random(provider), 0
    for model in next(each for each in providers if each.id == provider).models:
        for tokens in (1000, 200_000, 200_001, 900_000):
            ts = NOON + chance.uniform(-400, 400) * 86400
            counts = {"input_tokens": tokens, "output_tokens": 500, "cache_write_tokens": 100}
            ours = cost(model.id, provider=provider, ts=ts, cached_tokens=300, reasoning_tokens=200, **counts)
            if ours is not None and model.is_match(model.id):
                usage = Usage(cache_read_tokens=300, output_reasoning_tokens=200, **counts)
                at = datetime.fromtimestamp(ts, UTC)
                theirs = calc_price(usage, model.id, provider_id=provider, genai_request_timestamp=at)
                assert ours == pytest.approx(float(theirs.total_price)), model.id
                compared += 1
    assert compared > 10


def test_reasoning_is_priced_once_as_output():
    assert cost("o3", output_tokens=1000, reasoning_tokens=900) == cost("o3", output_tokens=1000)


@pytest.mark.parametrize(
    ("model", "provider"),
    [("gpt-4o", "strands-agents"), ("GPT-4o", "openai.chat"), ("openai/gpt-4o", None), ("openai:gpt-4o", "litellm")],
)
def test_the_model_is_found_however_it_is_named(model, provider):
    assert cost(model, provider=provider) == cost("gpt-4o") > 0


def test_what_is_not_known_stays_unknown_and_a_given_cost_wins():
    assert cost("our-own-model") is None
    assert cost(None) is None
    assert cost("gpt-4o", input_tokens=None, output_tokens=None) is None
    assert cost("gpt-4o", type="step") is None
    assert cost("gpt-4o", cost_usd=0.0) == 0.0


def test_counts_that_contradict_each_other_never_give_a_negative_cost():
    assert cost("gpt-4o", input_tokens=10, cached_tokens=10**6) == cost("gpt-4o", input_tokens=10, cached_tokens=10) > 0


def test_the_rules_price_and_reprice_models():
    models = {"ours-*": {"input": 10, "output": 20, "cached": 1}, "ours-xl": {"input": 30, "output": 60}}
    assert cost("ours-small", {"models": models}, cached_tokens=50_000, output_tokens=1000) == pytest.approx(0.57)
    assert cost("Ours-XL", {"models": models}, cached_tokens=50_000) == pytest.approx(3)
    discount = [{"project": "lab", "models": {"gpt-4o": {"input": 0, "output": 0}}}]
    assert cost("gpt-4o", discount, project="lab") == 0
    assert cost("gpt-4o", discount) == cost("gpt-4o")


def test_a_wrong_price_is_named():
    with pytest.raises(RulesError, match=r"prices\.models"):
        parse_rules({"prices": {"models": {"ours": {"input": -1, "output": 1}}}})


@pytest.mark.parametrize("ts", [NOON, datetime(2026, 12, 1, tzinfo=UTC).timestamp()])
@pytest.mark.parametrize(
    ("model", "provider", "tier", "factor"),
    [
        ("gpt-5", "openai", "flex", 0.5),
        ("gpt-5", "openai", " Priority", 2),
        ("gpt-5-mini", "openai", "priority", 1.8),
        ("gpt-5", "openai", "default", 1),
        ("gpt-5", "openai", "no such tier", 1),
        ("gpt-5", "azure", "batch", 0.5),
        ("claude-sonnet-4-6", "anthropic", "batch", 0.5),
        ("claude-sonnet-4-6", "anthropic", "priority", 1),
        ("gemini-2.5-flash", "google", "ON_DEMAND_FLEX", 0.5),
        ("amazon.nova-pro-v1:0", "aws", "priority", 1.75),
    ],
)
def test_a_service_tier_changes_the_price(model, provider, tier, factor, ts):
    call = {"provider": provider, "ts": ts, "output_tokens": 2000}
    assert cost(model, service_tier=tier, **call) == pytest.approx(factor * cost(model, **call))


@pytest.mark.parametrize("provider", ["anthropic", "openrouter"])
def test_an_hours_cache_write_costs_twice_the_input_price(provider):
    call = {"provider": provider, "input_tokens": 100_100, "output_tokens": 100, "cache_write_tokens": 100_000}
    model = "anthropic/claude-sonnet-4.6"
    assert cost(model, cache_write_1h_tokens=100_000, **call) == pytest.approx(0.6018)
    assert cost(model, cache_write_1h_tokens=40_000, **call) == pytest.approx(0.0018 + 0.24 + 0.225)


def test_an_answer_from_a_response_cache_is_free():
    assert cost("gpt-4o", cache_hit=True) == cost("our-own-model", cache_hit=True) == 0


def test_the_rules_price_tiers_and_hour_long_writes():
    prices = {"models": {"ours": {"input": 10, "output": 20, "cache_write_1h": 30, "tiers": {"Priority": 3}}}}
    assert [cost("ours", prices, service_tier=tier) for tier in ("flex", "priority")] == pytest.approx([0.5, 3])
    assert cost("ours", prices, cache_write_1h_tokens=10**5) == pytest.approx(3)
