import json

import anthropic
import openai
import pytest

import headwater
from tests.support.model_server import Answer

ran = []


@headwater.tool
def refund(order):
    ran.append(order)
    return {"paid": order * 10}


@headwater.tool
def apologise():
    ran.append("sorry")


def support(gpt, history=()):
    """Asks what to do, does it, and passes the case on."""
    with headwater.agent("support"):
        messages = [*history, {"role": "user", "content": "refund order 7"}]
        try:
            said = gpt.chat.completions.create(model="m", messages=messages).choices[0].message
        except openai.BadRequestError as error:
            return f"trimmed: {support(gpt)}" if history else error.code
        if not said.tool_calls:
            return said.content
        call = said.tool_calls[0].function
        try:
            result = globals()[call.name](**json.loads(call.arguments))
        except TimeoutError as error:
            return f"try later: {error}"
        if headwater.handoff("writer") != "writer":
            return "escalated"
    with headwater.agent("writer"):
        summary = gpt.chat.completions.create(model="m", messages=[{"role": "user", "content": str(result)}])
    return f"{result}: {summary.choices[0].message.content}"


@pytest.fixture
def cut(gpt, models, path):
    models.script = [Answer("On it.", [("refund", {"order": 7})]), Answer("Refunded."), Answer("Live words.")]
    with headwater.record(path):
        assert support(gpt) == "{'paid': 70}: Refunded."
    ran.clear()

    def cut(number, using):
        with headwater.replay(path) as cut.session:
            cut.session.cut(at_decision=number, using=using)
            return support(gpt)

    return cut


@pytest.mark.parametrize(
    ("number", "using", "result", "diverged", "unused"),
    [
        (1, headwater.FixedResponse("No."), "No.", [], [2, 3]),
        (1, headwater.MockResponse(tool_calls=[("refund", {"order": 8})]), "{'paid': 70}: Refunded.", [2], []),
        (1, headwater.MockResponse("Bad.", status=400), None, [], [2, 3]),
        (1, headwater.PartialResponse(tool_calls=[]), "On it.", [], [2, 3]),
        (2, headwater.ToolResult("refund", {"paid": 0}), "{'paid': 0}: Refunded.", [3], []),
        (2, headwater.ToolError(TimeoutError("30 s")), "try later: 30 s", [], [3]),
        (2, headwater.RoutingDecision(next_node="human"), "escalated", [], [3]),
        (1, headwater.ContextTruncation(max_tokens=50), "context_length_exceeded", [], [2, 3]),
        (1, headwater.ContextTruncation(max_tokens=5000), "{'paid': 70}: Refunded.", [], []),
    ],
)
def test_a_cut_changes_what_the_application_does(cut, models, number, using, result, diverged, unused):
    assert cut(number, using) == result
    assert [each.decision for each in cut.session.divergences] == diverged
    assert [each.number for each in cut.session.unused] == unused
    assert ran == [] and len(models.calls) == 2


def test_live_runs_only_that_decision(cut, models):
    assert cut(3, headwater.Live()) == "{'paid': 70}: Live words."
    assert ran == [] and len(models.calls) == 3
    cut(2, headwater.Live())
    assert ran == [7] and len(models.calls) == 3


def test_a_tool_that_was_never_recorded_does_not_run_unless_it_is_supplied(cut, gpt, path):
    other = headwater.PartialResponse(tool_calls=[{"name": "apologise", "args": {}}])
    with pytest.raises(headwater.Diverged, match="no answer left for tool 'apologise'"):
        cut(1, other)
    with headwater.replay(path) as session:
        session.cut(1, other).cut(using=headwater.ToolResult("apologise", "done"))
        assert support(gpt) == "done: Refunded."
    assert ran == []


def test_an_application_that_trims_its_prompt_gets_the_recorded_answer(gpt, models, path):
    models.script = [Answer("Fine.")]
    history = [{"role": "user", "content": "old news " * 500}]
    with headwater.record(path):
        support(gpt, history)
    with headwater.replay(path) as session:
        session.cut(1, headwater.ContextTruncation(200))
        assert support(gpt, history) == "trimmed: Fine."


def test_a_retry_after_an_injected_error_gets_the_recorded_result(path):
    with headwater.record(path):
        refund(3)
    with headwater.replay(path) as session:
        session.cut(1, headwater.ToolError("down"))
        with pytest.raises(RuntimeError, match="down"):
            refund(3)
        assert refund(3) == {"paid": 30}


@pytest.mark.parametrize(
    ("number", "using", "complaint"),
    [
        (9, headwater.Live(), "no decision 9"),
        (2, headwater.FixedResponse("x"), "stands in for a model call"),
        (2, headwater.ToolResult("other", 1), "not a call of 'other'"),
        (1, headwater.PartialResponse(colour=1), "no 'colour'"),
    ],
)
def test_a_cut_that_cannot_go_there_is_refused(cut, number, using, complaint):
    with pytest.raises(ValueError, match=complaint):
        cut(number, using)


def test_a_cut_that_is_never_reached_fails(cut, path):
    with pytest.raises(ValueError, match="never reached"), headwater.replay(path) as session:
        session.cut(3, headwater.FixedResponse("x"))


def chat(url, stream):
    api, given = openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions, {"model": "m", "messages": []}
    if stream:
        with api.stream(**given) as events:
            message = events.get_final_completion().choices[0].message
    else:
        message = api.create(**given).choices[0].message
    calls = [(each.function.name, json.loads(each.function.arguments)) for each in message.tool_calls or ()]
    return message.content, calls


def responses(url, stream):
    api, given = openai.OpenAI(base_url=f"{url}/v1", api_key="k").responses, {"model": "m", "input": "x"}
    if stream:
        with api.stream(**given) as events:
            answer = events.get_final_response()
    else:
        answer = api.create(**given)
    return answer.output_text, [(e.name, json.loads(e.arguments)) for e in answer.output if e.type == "function_call"]


def messages(url, stream):
    api, given = (
        anthropic.Anthropic(base_url=url, api_key="k").messages,
        {"model": "m", "messages": [], "max_tokens": 9},
    )
    if stream:
        with api.stream(**given) as events:
            blocks = events.get_final_message().content
    else:
        blocks = api.create(**given).content
    return blocks[0].text, [(each.name, each.input) for each in blocks if each.type == "tool_use"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call", [chat, responses, messages])
def test_answers_come_in_each_providers_own_shape(models, path, call, stream):
    recorded = ("Let me look.", [("find", {"q": "x"})])
    models.script = [Answer(*recorded)]
    with headwater.record(path):
        assert call(models.url, stream) == recorded
    for streamed in (stream, not stream):
        with headwater.replay(path):
            assert call(models.url, streamed) == recorded
    for using, expected in [
        (headwater.FixedResponse("No, thanks."), ("No, thanks.", [])),
        (headwater.PartialResponse(tool_calls=[("pay", {"n": 1})]), ("Let me look.", [("pay", {"n": 1})])),
        (headwater.PartialResponse(content="Hm."), ("Hm.", recorded[1])),
    ]:
        with headwater.replay(path) as session:
            session.cut(1, using)
            assert call(models.url, stream) == expected
    with headwater.replay(path) as session:
        session.cut(1, headwater.ContextTruncation(1))
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match=r"context length|too long"):
            call(models.url, stream)
    assert len(models.calls) == 1


def test_a_custom_backend_is_a_model(path, events):
    @headwater.model("local")
    def generate(prompt):
        return {"text": prompt.upper(), "score": 1}

    with headwater.record(path):
        generate("hi")
    assert events.one("llm_call")["model"] == "local"
    for using, expected in [
        (headwater.FixedResponse("no"), "no"),
        (headwater.PartialResponse(score=0), {"text": "HI", "score": 0}),
    ]:
        with headwater.replay(path) as session:
            session.cut(1, using)
            assert generate("hi") == expected
    with pytest.raises(headwater.ContextOverflow), headwater.replay(path) as session:
        session.cut(1, headwater.ContextTruncation(1))
        generate("hi")
