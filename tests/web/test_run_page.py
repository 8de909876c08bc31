import json
import re
import time
from html import unescape

from hypothesis import given
from hypothesis import strategies as st

from headwater_pipeline.queries.messages import read_answer, read_prompt
from headwater_pipeline.queries.recordings import RecordingView
from headwater_schemas.event import Event
from headwater_schemas.run import RunSummary
from tests.support.pages import browse, outputs_of, stored

BEGAN = time.time() - 600
SYSTEM, QUESTION = {"role": "system", "content": "Be brief. " * 500}, {"role": "user", "content": "Where is order 7?"}
REQUEST = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}],
}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": '{"city": "Leeds"}'}


def run(*fields, began=BEGAN, gap=0.01):
    return [Event(**{"ts": began + n * gap, "agent": "clerk", "run_id": "r"} | each) for n, each in enumerate(fields)]


def call(messages, answer, **fields):
    text = answer if isinstance(answer, str) else json.dumps(answer)
    return {"type": "llm_call", "prompt_text": json.dumps({"messages": messages}), "response_text": text} | fields


def said(store, events, query=""):
    store.insert_outputs(stored(events))
    return browse(store).get(f"/api/transcripts/r?{query}").json()["parts"]


def test_a_tool_is_shown_once_with_its_arguments_and_its_result(store):
    tool = {"type": "tool_call", "tool": "track", "args_text": '{"order":7}', "result_text": '{"city":"Leeds"}'}
    first, second = (
        call([SYSTEM, QUESTION], REQUEST | {"reasoning": "Look it up."}),
        call([SYSTEM, QUESTION, REQUEST, RESULT], "In Leeds."),
    )
    for events in (run(first, second), run(first, tool, second)):
        store.command("TRUNCATE TABLE events_stored")
        parts = said(store, events)
        assert [part["role"] for part in parts] == ["system", "user", "reasoning", "tool", "assistant"]
        assert (parts[3]["name"], json.loads(parts[3]["arguments"]), json.loads(parts[3]["text"])) == (
            "track",
            {"order": 7},
            {"city": "Leeds"},
        )


def test_a_long_part_is_folded_and_whole(store):
    answer = "word " * 5000 + "THE END"
    said(store, run(call([SYSTEM, QUESTION], answer)))
    page = unescape(browse(store).get("/run?id=r").text)
    assert all(text in page for text in (answer, SYSTEM["content"], QUESTION["content"], "Show all 25,007 characters"))
    assert '"role"' not in page


def test_a_failed_call_and_its_retry_share_one_question(store):
    failed = call([QUESTION], "", status="error", error_class="Overloaded", detail="HTTP 529") | {"response_text": None}
    parts = said(store, run(failed, call([QUESTION], "In Le", reason="length")))
    assert [(part["role"], part.get("error"), part.get("flags")) for part in parts] == [
        ("user", None, None),
        ("assistant", "Overloaded: HTTP 529", None),
        ("assistant", None, ["truncated"]),
    ]


def test_a_long_transcript_goes_on_over_pages(store):
    messages, calls = [], []
    for number in range(3):
        calls.append(call(messages := [*messages, {"role": "user", "content": f"q{number}"}], f"a{number}"))
        messages = [*messages, {"role": "assistant", "content": f"a{number}"}]
    pages = [said(store, run(*calls), f"limit=2&offset={offset}") for offset in (0, 2)]
    news = [[part["text"] for part in parts if not part.get("is_earlier")] for parts in pages]
    assert news == [["q0", "a0", "q1", "a1"], ["q2", "a2"]]


def test_what_an_earlier_release_stored_is_read_too(store):
    use = {"type": "tool_use", "id": "t", "name": "track", "input": {"order": 7}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "Leeds"}]}
    messages = [QUESTION, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    raw = {"prompt_text": json.dumps({"system": "Be brief.", "messages": messages}), "response_text": "In Leeds."}
    rows = [raw, {"prompt_text": '{"messages": [{"role": "us'}]
    row = {"arrived": BEGAN, "agent": "clerk", "type": "llm_call", "run_id": "r"}
    lines = [row | {"ts": BEGAN + n, "event_id": str(n), "extra": extra} for n, extra in enumerate(rows)]
    store.insert("events_stored", "\n".join(map(json.dumps, lines)).encode())
    texts = [part.get("text") for part in said(store, [])]
    assert texts == ["Be brief.", QUESTION["content"], "Leeds", "In Leeds.", '{"messages": [{"role": "us', None]


KEYS = st.sampled_from(
    ["messages", "role", "content", "type", "tool_calls", "function", "tool_call_id", "input", "text"]
)
WORDS = st.sampled_from(["assistant", "user", "tool", "tool_use", "tool_result", "reasoning", "", None, 1])
SHAPES = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4))


@given(SHAPES, st.dictionaries(KEYS, SHAPES))
def test_json_of_any_shape_is_read_as_text(shape, fields):
    item = fields | {"role": "assistant"}
    messages = read_prompt(json.dumps(shape)) + read_prompt(json.dumps([item, fields])) + read_answer(json.dumps(item))
    assert all(isinstance(value, str) for message in messages for value in message)


def failing(calls):
    fine = [{"type": "tool_call", "tool": "read", "args_hash": str(n), "status": "ok"} for n in range(calls)]
    fault = {"type": "tool_call", "agent": "payer", "tool": "charge", "status": "error", "detail": "card declined"}
    return [{"type": "run_start"}, *fine, fault, {"type": "run_end", "status": "error"}]


def test_a_failed_run_opens_with_its_agent_tool_and_error_however_long_it_is(store):
    store.insert_outputs(outputs_of(run(*failing(5100)), {}))
    page = browse(store).get("/run?id=r").text
    opening = re.sub(r"<.*?>", "", page[page.index("</h1>") : page.index("<h2>")])
    assert "payer failed in the tool charge: card declined" in opening
    assert re.search(r'class="call alert">\s*<span[^>]*title="charge"', page)
    assert "payer: charge" in browse(store).get("/runs").text


def test_so_does_one_that_an_earlier_release_summed_up(store):
    outputs = outputs_of(run(*failing(200)), {})
    for each in outputs:
        if isinstance(each, RunSummary):
            each.failed_agent = each.failed_tool = each.error = None
    store.insert_outputs(outputs)
    assert "failed in the tool <code>charge</code></strong>: card declined" in browse(store).get("/run?id=r").text


def test_a_range_has_a_long_run_that_has_just_failed(store):
    store.insert_outputs(outputs_of(run(*failing(30), began=time.time() - 32 * 240, gap=240), {}))
    assert [row["run_id"] for row in browse(store).get("/api/runs?range=1h&outcome=Failed").json()["runs"]] == ["r"]


def test_the_replay_command_names_the_project_and_the_server():
    command = RecordingView("-r 1", 0, [], []).command("my shop", "http://h:1")
    assert command == "headwater replay test --project 'my shop' --url http://h:1 -- '-r 1'"
