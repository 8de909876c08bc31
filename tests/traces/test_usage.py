"""Tokens outside the usual count, and what a span says of its price."""

import pytest

from tests.support.traces import agent, chat, decoded, from_file, of_type, request, span, usage

CACHED, TOTAL = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.total_tokens"
REASONING = "gen_ai.usage.reasoning.output_tokens"
CLAUDE = {"gen_ai.request.model": "claude-sonnet-4-6"}


def read(attributes, scope="test"):
    return decoded(request(chat(0, 1, None, attributes, tokens=None), scope=scope))[0]


def reply(**fields):
    return {"output.value": fields}


@pytest.mark.parametrize(
    ("attributes", "whole"),
    [
        (usage(500, 30) | {CACHED: 400, REASONING: 20, TOTAL: 530}, (500, 400, 30)),
        (usage(20, 30) | {CACHED: 400}, (420, 400, 30)),
        (usage(500, 30) | {CACHED: 400, TOTAL: 930}, (900, 400, 30)),
        (usage(500, 30) | CLAUDE | {TOTAL: 930}, (900, 400, 30)),
        (usage(500, 30) | {TOTAL: 930}, (500, None, 430)),
        (usage(500, 30) | {REASONING: 400}, (500, None, 430)),
        (usage(500, 30) | {REASONING: 20, TOTAL: 550}, (500, None, 50)),
        (usage(500, 30) | {CACHED: 100, REASONING: 100, TOTAL: 630}, (500, 100, 130)),
        (usage(500, 30) | {"gen_ai.usage.experimental.reasoning_tokens": 20}, (500, None, 50)),
        (
            usage(500, 30)
            | {"anthropic.usage.compaction.input_tokens": 9000, "anthropic.usage.compaction.output_tokens": 70},
            (9500, None, 100),
        ),
        (reply(usage={"input_tokens": 500, "output_tokens": 30, "cache_read_input_tokens": 400}), (900, 400, 30)),
        (
            usage(500, 30)
            | reply(
                usage={
                    "input_tokens": 500,
                    "output_tokens": 30,
                    "iterations": [
                        {"type": "compaction", "input_tokens": 9000, "output_tokens": 70},
                        {"type": "message", "input_tokens": 500, "output_tokens": 30},
                    ],
                }
            ),
            (9500, None, 100),
        ),
        (
            reply(usageMetadata={"promptTokenCount": 500, "candidatesTokenCount": 30, "thoughtsTokenCount": 20}),
            (500, None, 50),
        ),
        (reply(usage={"inputTokens": 500, "outputTokens": 30, "cacheReadInputTokens": 400}), (900, 400, 30)),
        (
            reply(
                generations=[
                    [
                        {
                            "message": {
                                "kwargs": {
                                    "content": "",
                                    "usage_metadata": {"input_tokens": 500, "output_tokens": 30, "total_tokens": 530},
                                }
                            }
                        }
                    ]
                ]
            ),
            (500, None, 30),
        ),
        *(
            ({"langfuse.observation.type": "generation", "langfuse.observation.usage_details": details}, (900, 400, 50))
            for details in (
                {"input": 500, "input_cached_tokens": 400, "output": 30, "output_reasoning_tokens": 20},
                {"input": 500, "cache_read_input_tokens": 400, "output": 50},
                {"input": 900, "input_cache_read": 400, "output": 50, "total": 950},
            )
        ),
    ],
)
def test_input_includes_the_cache_and_output_the_reasoning(attributes, whole):
    call = read(attributes)
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == whole


def test_openllmetrys_bedrock_count_leaves_out_even_a_small_cache():
    attributes = usage(500, 30) | {CACHED: 100, TOTAL: 530}
    assert read(attributes, "opentelemetry.instrumentation.bedrock").input_tokens == 600


@pytest.mark.parametrize(
    ("attributes", "cost"),
    [
        ({"gen_ai.cost.total_cost": 0.5}, 0.5),
        ({"operation.cost": 9.0} | reply(usage={"cost": 0.5}), 0.5),
        (reply(usage={"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}}), 0.5),
        (reply(usage={"cost": {"total_cost": 0.5}}), 0.5),
        (reply(usage={"cost_in_usd_ticks": 5 * 10**9}), 0.5),
        ({"ai.response.providerMetadata": {"gateway": {"cost": "0.5"}}}, 0.5),
        ({"langfuse.observation.type": "generation", "langfuse.observation.cost_details": {"input": 0.5}}, 0.5),
        ({"gen_ai.cost.total_cost": 0.0}, None),
        ({"gen_ai.cost.total_cost": 0.5, "litellm.cache_hit": True}, 0),
    ],
)
def test_a_stated_cost(attributes, cost):
    assert read(usage(500, 30) | attributes).cost_usd == cost


@pytest.mark.parametrize(
    ("attributes", "tier"),
    [
        ({"openai.response.service_tier": "flex"}, "flex"),
        ({"openai.request.service_tier": "priority"}, "priority"),
        ({"openai.request.service_tier": "priority"} | reply(service_tier="default"), None),
        (reply(usage={"service_tier": "batch"}), "batch"),
        (reply(usage_metadata={"traffic_type": "ON_DEMAND_FLEX"}), "flex"),
        ({"speed": "fast"}, "fast"),
    ],
)
def test_the_tier_that_answered(attributes, tier):
    assert read(attributes).service_tier == tier


def test_an_hours_cache_write():
    stated = {"input_tokens": 5, "cache_creation_input_tokens": 90, "cache_creation": {"ephemeral_1h_input_tokens": 60}}
    (call,) = of_type(from_file(request(chat(0, 1, None, reply(usage=stated), tokens=(95, 1)))), "llm_call")
    assert (call.input_tokens, call.cache_write_tokens, call.cache_write_1h_tokens) == (95, 90, 60)


def test_a_response_that_comes_again_at_once_came_from_a_cache():
    def hits(response_id, again):
        same = {"gen_ai.response.id": response_id}
        events = from_file(request(chat(0, 2, None, same), chat(100, 100 + again, None, same)))
        return [call.cache_hit for call in of_type(events, "llm_call")]

    assert hits("chatcmpl-" + "a" * 29, 0.01) == [None, True]
    assert hits("chatcmpl-" + "a" * 29, 2) == hits("chatcmpl-17", 0.01) == [None, None]


def test_a_background_response_counts_once():
    turn, name = agent("writer", 0, 9), "resp_" + "a" * 40
    done = reply(id=name, status="completed", usage={"input_tokens": 500, "output_tokens": 30})
    polls = [reply(id=name, status="queued"), reply(id=name, status="in_progress"), done, done]
    body = request(*(chat(at, at + 0.5, turn, poll, tokens=None) for at, poll in enumerate(polls)), turn)
    assert [call.input_tokens for call in of_type(from_file(body), "llm_call")] == [500]


def test_a_call_whose_kind_and_model_were_pushed_off_its_span():
    messages = {f"llm.input_messages.{number}.message.role": "user" for number in range(128)}
    stated = reply(model="gpt-4o", usage={"prompt_tokens": 9000, "completion_tokens": 20})
    (call,) = of_type(from_file(request(span("OpenAI Chat", 0, 1, None, stated | messages))), "llm_call")
    assert (call.model, call.input_tokens) == ("gpt-4o", 9000)


def test_embeddings_say_that_they_are():
    attributes = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "text-embedding-3-small"}
    body = request(span("embeddings", 0, 1, None, attributes | {"gen_ai.usage.input_tokens": 8}))
    assert [(call.operation, call.output_tokens) for call in of_type(from_file(body), "llm_call")] == [
        ("embeddings", 0)
    ]
