import pytest

from headwater_pipeline.rules.suggestions import NoSuggestions, Suggester
from tests.support.model_server import Answer, ModelServer


def test_the_listed_steps_are_taken_up_to_a_cap():
    with ModelServer([Answer("Some ideas:\n- One.\n  2. Two.\n* Three.\n\n" + "- More.\n" * 9)]) as model:
        steps = Suggester("claude-x", key="secret", url=model.url + "/").suggest({"detail": "é" * 10**5})
    assert steps == ["One.", "Two.", "Three.", "More.", "More."]
    [call] = model.calls
    assert (call.api, call.model, call.headers["x-api-key"]) == ("anthropic", "claude-x", "secret")
    assert len(call.messages[0]["content"]) == 12_000 and "é" not in call.system


@pytest.mark.parametrize(
    ("answer", "settings", "cause"),
    [
        (Answer("- One."), {"key": ""}, "ANTHROPIC_API_KEY is not set"),
        (Answer("- One."), {"key": "secret\nline"}, "could not be asked"),
        (Answer("- One."), {"key": "secreté"}, "could not be asked"),
        (Answer("- One."), {"url": "nowhere"}, "could not be asked"),
        (Answer("- One.", delay=2), {"timeout": 0.05}, "did not answer in 0.05 s"),
        (Answer(status=401, error={"message": "bad key: secret"}), {}, "answered 401"),
        (Answer("I cannot say."), {}, "no checks"),
    ],
)
def test_a_failure_says_why_without_the_key(answer, settings, cause):
    with ModelServer([answer]) as model, pytest.raises(NoSuggestions, match=cause) as failure:
        Suggester(**{"key": "secret", "url": model.url} | settings).suggest({})
    assert "secret" not in str(failure.value)
