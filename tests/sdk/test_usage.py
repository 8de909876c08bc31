"""Tokens and prices that lie outside the usual count, in the forms that providers and gateways give them."""

import httpx
import pytest

from headwater.integrations.models import background
from tests.support.model_server import Answer
from tests.support.model_shapes import aws_chunk

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, NOVA, LLAMA = "/v1beta/models/gemini-2.5-pro:generateContent", "/model/amazon.nova-pro-v1%3A0", "/model/llama"
TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")


@pytest.fixture
def post(models):
    with httpx.Client(base_url=models.url, verify=False) as http:

        def post(path, answer, model="m", **fields):
            models.script = [answer]
            body = {"messages": [], "contents": [], **fields}
            return http.post(path, json=body if "/model" in path else {"model": model, **body})

        post.http = http
        yield post


def chat_usage(given=1000, made=50, **more):
    return {"usage": {"prompt_tokens": given, "completion_tokens": made, **more}}


def responses_usage(given, made, **more):
    return {"status": "completed", "usage": {"input_tokens": given, "output_tokens": made, **more}}


REASONED = {"completion_tokens_details": {"reasoning_tokens": 2000}}
COMPACTED = [
    {"type": "compaction", "input_tokens": 160000, "output_tokens": 2000},
    {"type": "message", "input_tokens": 5000, "output_tokens": 400},
]


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (CHAT, chat_usage(total_tokens=3050, **REASONED), (1000, 2050, None, 2000)),
        (CHAT, chat_usage(**REASONED), (1000, 2050, None, 2000)),
        (CHAT, chat_usage(made=2050, total_tokens=3050, **REASONED), (1000, 2050, None, 2000)),
        (CHAT, chat_usage(total_tokens=1850), (1000, 850, None, 800)),
        (CHAT, chat_usage(total_tokens=10050, cache_read_input_tokens=9000), (10000, 50, 9000, None)),
        (CHAT, chat_usage(total_tokens=1050, cache_read_input_tokens=900), (1000, 50, 900, None)),
        (
            RESPONSES,
            responses_usage(10, 5, total_tokens=45, output_tokens_details={"reasoning_tokens": 30}),
            (10, 35, None, 30),
        ),
        (RESPONSES + "/compact", {"usage": {"input_tokens": 900, "output_tokens": 70}}, (900, 70, None, None)),
        (MESSAGES, {"usage": {**COMPACTED[1], "iterations": COMPACTED}}, (165000, 2400, None, None)),
        (
            GEMINI,
            {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "thoughtsTokenCount": 70}},
            (9, 75, None, 70),
        ),
        (
            GEMINI,
            {"usageMetadata": {"promptTokenCount": 9, "toolUsePromptTokenCount": 90, "totalTokenCount": 99}},
            (99, 0, None, None),
        ),
        (
            NOVA + "/converse",
            {"usage": {"inputTokens": 7, "outputTokens": 5, "cacheReadInputTokens": 900}},
            (907, 5, 900, None),
        ),
        (
            NOVA + "/invoke",
            {"output": {}, "usage": {"inputTokens": 7, "outputTokens": 5, "cacheReadInputTokenCount": 90}},
            (97, 5, 90, None),
        ),
    ],
)
def test_every_billed_token_is_counted_once(events, post, path, body, expected):
    post(path, Answer(body=body))
    assert tuple(map(events.one("llm_call").get, TOKENS)) == expected


def test_bedrock_counts_for_models_that_do_not(events, post):
    headers = {"X-Amzn-Bedrock-Input-Token-Count": "12", "X-Amzn-Bedrock-Output-Token-Count": "3"}
    post(LLAMA + "/invoke", Answer(body={"generation": "Hi", "stop_reason": "stop"}, headers=headers))
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 12, "outputTokenCount": 3}}
    chunks = [{"generation": "Hi"}, {"generation": "", "stop_reason": "stop", **metrics}]
    post(LLAMA + "/invoke-with-response-stream", Answer(events=[aws_chunk(each) for each in chunks]))
    post(NOVA + "/converse-stream", Answer(events=[{"throttlingException": {"message": "Too many tokens"}}]))
    whole, streamed, failed = events("llm_call")
    assert all(
        (call["status"], call["input_tokens"], call["output_tokens"]) == ("ok", 12, 3) for call in (whole, streamed)
    )
    assert (failed["model"], failed["error_class"]) == ("amazon.nova-pro-v1:0", "rate_limit")


def test_an_advisor_is_a_call_to_its_own_model(events, post):
    advice = {"type": "advisor_message", "model": "large", "input_tokens": 800, "output_tokens": 90}
    post(MESSAGES, Answer(body={"usage": {**COMPACTED[1], "iterations": [COMPACTED[1], advice]}}))
    assert [(call["model"], call["input_tokens"]) for call in events("llm_call")] == [("m", 5000), ("large", 800)]


HOUR = {"cache_creation_input_tokens": 100000, "cache_creation": {"ephemeral_1h_input_tokens": 100000}}
BYOK = {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}}


@pytest.mark.parametrize(
    ("path", "body", "headers", "expected"),
    [
        (RESPONSES, {**responses_usage(1, 1), "service_tier": "flex"}, {}, {"service_tier": "flex"}),
        (CHAT, {**chat_usage(), "service_tier": "default"}, {}, {"service_tier": None, "cost_usd": None}),
        (MESSAGES, {"usage": {"input_tokens": 1, "service_tier": "priority"}}, {}, {"service_tier": "priority"}),
        (GEMINI, {"usageMetadata": {"trafficType": "ON_DEMAND_FLEX"}}, {}, {"service_tier": "flex"}),
        (NOVA + "/converse", {"serviceTier": {"type": "flex"}}, {}, {"service_tier": "flex"}),
        (MESSAGES, {"usage": {"input_tokens": 100, **HOUR}}, {}, {"cache_write_1h_tokens": 100000}),
        (
            NOVA + "/converse",
            {"usage": {"cacheDetails": [{"ttl": "1h", "inputTokens": 9}]}},
            {},
            {"cache_write_1h_tokens": 9},
        ),
        (CHAT, chat_usage(cost=0.0221), {}, {"cost_usd": 0.0221}),
        (CHAT, chat_usage(**BYOK), {}, {"cost_usd": 0.021}),
        (CHAT, chat_usage(cost={"total_cost": 0.006}), {}, {"cost_usd": 0.006}),
        (CHAT, chat_usage(cost_in_usd_ticks=25_000_000), {}, {"cost_usd": 0.0025}),
        (CHAT, chat_usage(cost=-1), {"x-litellm-response-cost": "None"}, {"cost_usd": None}),
        (CHAT, chat_usage(), {"x-litellm-response-cost": "1.5e-05"}, {"cost_usd": 0.000015}),
        (CHAT, chat_usage(), {"x-portkey-cache-status": "SEMANTIC HIT"}, {"cost_usd": 0, "cache_hit": True}),
        (CHAT, chat_usage(), {"Helicone-Cache": "MISS"}, {"cost_usd": None, "cache_hit": None}),
    ],
)
def test_what_changes_a_price_is_sent(events, post, path, body, headers, expected):
    post(path, Answer(body=body, headers=headers))
    call = events.one("llm_call")
    assert {name: call.get(name) for name in expected} == expected


def in_background(status, **more):
    return Answer(body={"id": "resp_1", "model": "gpt-5", "background": True, "status": status, **more})


@pytest.mark.parametrize("begun", ["here", "as a stream", "elsewhere"])
def test_a_background_response_counts_once_when_it_is_fetched(events, models, post, begun):
    background._begun.clear()
    queued = in_background("queued")
    if begun == "as a stream":
        post(
            RESPONSES,
            Answer(events=[{"type": "response.created", "response": queued.body}]),
            background=True,
            stream=True,
        )
    elif begun == "here":
        post(RESPONSES, queued, background=True)
    for answer in [in_background("in_progress"), *[in_background(**responses_usage(8000, 20000))] * 2]:
        models.script = [answer]
        post.http.get(f"{RESPONSES}/resp_1")
    call = events.one("llm_call")
    assert (call["input_tokens"], call["output_tokens"], call["event_id"]) == (8000, 20000, "response-resp_1")
    assert (events.one("run_end")["run_id"], events.one("run_end")["status"]) == (call["run_id"], "ok")


def test_reading_an_old_or_ordinary_response_again_is_no_call(events, models, post):
    background._begun.clear()
    done = responses_usage(1, 1)
    for answer in (in_background(**done, completed_at=1), in_background(**done, background=False)):
        models.script = [answer]
        post.http.get(f"{RESPONSES}/resp_1")
    assert events() == []


@pytest.mark.parametrize(
    ("path", "model", "body", "cost"),
    [
        (MESSAGES, "claude-sonnet-4-6", {"usage": {**COMPACTED[1], "iterations": COMPACTED}}, 0.531),
        (MESSAGES, "claude-sonnet-4-6", {"usage": {"input_tokens": 100, "output_tokens": 100, **HOUR}}, 0.6018),
        (CHAT, "grok-3-mini", chat_usage(total_tokens=3050, **REASONED), 0.001325),
        (RESPONSES, "gpt-5", {**responses_usage(20000, 2000), "service_tier": "flex"}, 0.0225),
        (CHAT, "smallshop/tidewater-9b", chat_usage(cost=0.051), 0.051),
        ("/v1/embeddings", "text-embedding-3-small", {"usage": {"prompt_tokens": 1_000_000}}, 0.02),
    ],
)
def test_a_plain_scripts_call_is_a_run_with_its_cost(events, post, path, model, body, cost):
    post(path, Answer(body=body), model, input="Go.")
    totals = events.report()["totals"]
    assert (totals["runs"], totals["cost_usd"]) == (1, pytest.approx(cost))
