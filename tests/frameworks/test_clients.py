import pytest

from tests.frameworks.harness import captured

app = captured("clients.py", environment="agents")


@pytest.mark.parametrize(
    ("name", "providers"),
    [
        ("gemini_sync", "google"),
        ("gemini_async", "google"),
        ("bedrock_converse", "aws"),
        ("bedrock_invoke", "aws"),
        ("bedrock_through_anthropic", "aws"),
        ("litellm_sync", "openai openai anthropic google aws"),
        ("litellm_async", "openai openai anthropic google aws"),
    ],
)
def test_whole_and_streamed_calls_count_once_with_the_servers_tokens(app, name, providers):
    app[name].assert_healthy()
    calls = app[name].of("llm_call")
    assert [call["provider"] for call in calls] == providers.split() * 2
    assert app[name].result == ["A draft."] * len(calls)
    assert sum("ttft_ms" in call for call in calls) == len(calls) / 2 == len(app[name].of("finish"))
    assert all(call["model"] and call["reason"] != "closed" and "flags" not in call for call in calls)


def test_a_failure_has_its_class(app):
    assert app["gemini_fails"].outcome["raised"] == "ClientError"
    assert [call["error_class"] for call in app["gemini_fails"].of("llm_call")] == ["rate_limit"]


def test_bedrocks_retries_and_configuration_are_read(app):
    scenario = app["bedrock_retries"]
    scenario.assert_same_calls_as_server()
    assert [(call["attempt"], call.get("error_class")) for call in scenario.of("llm_call")] == [
        (1, "overloaded"),
        (2, None),
    ]
    (step,) = scenario.of("step")
    assert (step["tools"], step["params"]) == (["search"], {"temperature": 0.5})
    assert step["model"] == "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def test_litellms_metadata_gives_labels(app):
    app["litellm_labelled"].assert_labels(user_id="ann", session_id="chat-1", tenant="acme")


def test_embeddings_are_calls_but_not_the_agents_model(app):
    app["embeddings"].assert_healthy()
    assert app["embeddings"].result == [0.5, -0.25]
    calls = app["embeddings"].of("llm_call")
    assert [(call["provider"], call["operation"]) for call in calls] == [
        (provider, "embeddings") for provider in ("openai", "openai", "google", "aws")
    ]
    assert "model" not in app["embeddings"].of("step")[0]


def test_a_call_that_is_marked_by_hand_still_counts_once(app):
    assert [call["model"] for call in app["marked_by_hand"].of("llm_call")] == ["titan"]
