import openai
import pytest

from tests.sdk.conftest import events, models  # noqa: F401


@pytest.fixture(autouse=True)
def _destination(events):  # noqa: F811
    """Every test fails if the SDK hid a failure of its own."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


@pytest.fixture
def gpt(models):  # noqa: F811
    with openai.OpenAI(base_url=f"{models.url}/v1", api_key="sk-proj-Zq81hTw0Lm55xYbN") as client:
        yield client


@pytest.fixture
def ask(gpt):
    def ask(prompt, stream=False):
        answer = gpt.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}], stream=stream)
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        return answer.choices[0].message.content

    return ask
