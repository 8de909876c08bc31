import asyncio
import contextlib
import gc
import ssl
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import httpx2
import openai
import pytest

import headwater
from headwater.integrations.models import observer
from tests.support.model_server import Answer
from tests.support.sdk_events import unused_port

APIS = ["chat", "responses", "anthropic"]
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading certificates for each client would be most of the time.
FAILURES = (openai.APIError, anthropic.APIError)


def ask(url, api, *, system="Be brief.", user="Hi", http=None, retries=0, timeout=60, **options):
    """Call one API through its provider's own client, which is async if `http` is."""
    http = http or httpx2.Client(verify=TLS)
    settings = {"api_key": "test", "max_retries": retries, "timeout": timeout, "http_client": http}
    is_async = isinstance(http, httpx2.AsyncClient)
    question = {"role": "user", "content": user}
    if api == "anthropic":
        client = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, **settings)
        return client.messages.create(model="m", max_tokens=50, system=system, messages=[question], **options)
    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", **settings)
    if api == "responses":
        return client.responses.create(model="m", instructions=system, input=user, **options)
    if options.get("stream"):
        options.setdefault("stream_options", {"include_usage": True})
    messages = [{"role": "system", "content": system}, question]
    return client.chat.completions.create(model="m", messages=messages, **options)


async def ask_async(url, api, stream, http=None):
    async with http or httpx2.AsyncClient(verify=TLS) as http:
        response = await ask(url, api, http=http, stream=stream)
        return [chunk async for chunk in response] if stream else response


@pytest.mark.parametrize("gzip", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("api", APIS)
def test_each_call_counts_once_with_the_servers_tokens(events, models, api, mode, stream, gzip):
    models.script = [Answer("Hi, there.", [("search", {"q": "é"})], cached_tokens=30, model="m-2026", gzip=gzip)]
    with headwater.run() as run, headwater.agent("writer") as turn:
        if mode == "async":
            answer = asyncio.run(ask_async(models.url, api, stream))
        else:
            answer = list(ask(models.url, api, stream=True)) if stream else ask(models.url, api)
    assert "there." in str(answer)
    call = events.one("llm_call")
    assert {**call, "llm_calls": 1}.items() >= models.totals().items()
    assert (call["status"], call["model"], call["attempt"]) == ("ok", "m-2026", 1)
    assert call["provider"] == ("anthropic" if api == "anthropic" else "openai")
    assert (call["run_id"], call["agent"], call["parent_id"]) == (run.run_id, "writer", turn.span_id)
    if stream:
        assert 0 < call["ttft_ms"] <= call["duration_ms"]
        assert events.live() == ["start", *["tokens"] * len(events("tokens")), "finish"] and events("tokens")
    else:
        assert events.live() == [] and "ttft_ms" not in call


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_cached_is_part_of_input_and_reasoning_part_of_output(events, models, api, stream):
    # Anthropic reports 900 fresh tokens here: more than the cached ones, so size cannot tell the conventions apart.
    tokens = {"input_tokens": 1000, "cached_tokens": 60, "output_tokens": 50}
    models.script = [Answer("Hi", cache_write_tokens=40, reasoning_tokens=30, **tokens)]
    list(ask(models.url, api, stream=stream))
    special = {"cache_write_tokens": 40} if api == "anthropic" else {"reasoning_tokens": 30}
    assert events.one("llm_call").items() >= {**tokens, **special}.items()
    assert not any("input_tokens" in event for event in events() if event["type"] != "llm_call")


def test_a_stream_without_usage_has_unknown_tokens(events, models):
    list(ask(models.url, "chat", stream=True, stream_options={}))
    call = events.one("llm_call")
    assert call["status"] == "ok" and not any(name.endswith("_tokens") for name in call)


@pytest.mark.parametrize("how", ["closed", "abandoned", "never read"])
@pytest.mark.parametrize("api", APIS)
def test_a_stream_left_early_still_ends_its_call(events, models, api, how):
    models.script = [Answer("word " * 500, chunk_delay=0.05)]
    gc.freeze()  # Collecting only what this test makes is much quicker.
    stream = ask(models.url, api, stream=True)
    if how != "never read":
        next(stream)
    if how == "closed":
        stream.close()
    del stream
    gc.collect()
    gc.unfreeze()
    call = events.one("llm_call")
    assert (call["status"], call["reason"]) == ("ok", "closed") and "output_tokens" not in call
    assert events.live()[-1] == "finish"


def test_a_cancelled_call_is_no_error(events, models):
    models.script = [Answer("Hi", delay=30)]

    async def main():
        task = asyncio.create_task(ask_async(models.url, "chat", True))
        while not models.calls:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert events.one("llm_call")["reason"] == "cancelled" and events.live() == ["start", "finish"]
    assert not any(event.get("status") == "error" for event in events())


@pytest.mark.parametrize(
    ("status", "error", "error_class"),
    [
        (429, None, "rate_limit"),
        (429, {"code": "insufficient_quota"}, "quota"),
        (401, None, "auth"),
        (400, {"message": "private words"}, "bad_request"),
        (400, {"message": "prompt is too long"}, "context_length"),
        (500, None, "server_error"),
        (529, None, "overloaded"),
        (200, {"type": "overloaded_error", "message": "busy"}, "overloaded"),
        (200, None, "incomplete_stream"),
    ],
)
@pytest.mark.parametrize("api", APIS)
def test_failures_have_a_class_and_finish_their_stream(events, models, api, status, error, error_class):
    models.script = [Answer("one two three four", status=status, error=error, cut_after=4)]
    with contextlib.suppress(*FAILURES):
        list(ask(models.url, api, stream=True))
    call = events.one("llm_call")
    assert (call["status"], call["error_class"], call["model"]) == ("error", error_class, "m")
    assert "private" not in call["detail"] and events.live()[-1] == "finish"


def test_network_failures_have_a_class_and_reach_the_application(events, models):
    models.script = [Answer("Hi", delay=30)]
    with pytest.raises(openai.APITimeoutError):
        ask(models.url, "chat", timeout=0.05)
    with pytest.raises(openai.APIConnectionError):
        ask(f"http://127.0.0.1:{unused_port()}", "chat")
    assert [call["error_class"] for call in events("llm_call")] == ["timeout", "connection"]


@pytest.mark.parametrize("api", APIS)
def test_the_clients_retries_are_numbered(events, models, api):
    models.script = [Answer(status=429), Answer(status=500), Answer("Hi", model="m-2026")]
    with headwater.agent("a"):
        ask(models.url, api, retries=2)
    assert [(call["attempt"], call["status"]) for call in events("llm_call")] == [(1, "error"), (2, "error"), (3, "ok")]
    assert events.one("step")["model"] == "m-2026"


@pytest.mark.parametrize("api", APIS)
def test_the_fingerprint_moves_with_the_system_prompt_only(events, models, api):
    ask(models.url, api, system="Be brief. Today is 2026-01-01.", user="One")
    ask(models.url, api, system="Be brief. Today is 2026-01-02.", user="Two")
    ask(models.url, api, system="Be thorough. Today is 2026-01-02.", user="Two")
    first, second, third = (call["prompt_version"] for call in events("llm_call"))
    assert first == second != third


def test_a_step_has_the_configuration_of_its_own_calls(events, models):
    tools = [{"type": "function", "function": {"name": name}} for name in ("search", "fetch")]
    with headwater.agent("boss"), headwater.agent("writer"):
        ask(models.url, "chat", tools=tools, temperature=0.2)
    writer, boss = events("step")
    assert (writer["model"], writer["tools"], writer["params"]) == ("m", ["fetch", "search"], {"temperature": 0.2})
    assert writer["prompt_version"] == events.one("llm_call")["prompt_version"] and "model" not in boss


@pytest.mark.parametrize("content", [False, True])
def test_prompts_and_answers_are_sent_only_when_content_is_on(events, models, content):
    headwater.init(file=events.path, content=content)
    list(ask(models.url, "chat", system="private-system", user="private-user", stream=True))
    assert events.one("llm_call")["prompt_bytes"] > 0
    text = events.path.read_text()
    assert [words in text for words in ("private-system", "private-user", "there, friend")] == [content] * 3


def test_streamed_calls_outside_a_run_do_not_share_a_stream(events, models):
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(lambda _: list(ask(models.url, "chat", stream=True)), range(4)))
    runs = [{event["run_id"] for event in events(type)} for type in ("start", "finish", "llm_call", "run_end")]
    assert len(runs[0]) == 4 and runs == [runs[0]] * 4


def test_a_whole_response_awaited_inside_an_open_stream_is_a_wait(events, models):
    with headwater.run(), headwater.stream():
        ask(models.url, "chat")
    assert events.live() == ["start", "tool_start", "tool_end", "finish"] and not events("tool_call")


@pytest.mark.parametrize("stream", [False, True])
def test_the_older_httpx_is_captured_and_other_requests_are_not(events, models, stream):
    models.script = [Answer("Hi", gzip=True)]
    body = {"model": "m", "messages": [], "stream": stream}

    async def post_async():
        async with httpx.AsyncClient(verify=TLS) as http:
            await http.post(f"{models.url}/v1/messages", json=body)

    asyncio.run(post_async())
    with httpx.Client(base_url=models.url, verify=TLS) as http:
        assert "Hi" in http.post("/v1/messages", json=body).text
        http.post("/channels/1/messages", json={"content": "not for a model"})
        http.post("/v1/moderations", json=body)
    assert [call["output_tokens"] for call in events("llm_call")] == [20, 20]


def test_the_aiohttp_transport_is_captured(events, models):
    async def main():
        return await ask_async(models.url, "chat", True, openai.DefaultAioHttpClient())

    asyncio.run(main())
    assert events.one("llm_call")["output_tokens"] == 20


@pytest.mark.parametrize("broken", ["__init__", "on_chunk"])
def test_a_fault_of_our_own_does_not_reach_the_application(events, models, monkeypatch, caplog, broken):
    monkeypatch.setattr(observer.ModelCall, broken, lambda *_: 1 / 0)
    assert ask(models.url, "responses").output_text == "Hello there, friend."
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()


def test_a_client_without_aiohttp_is_hooked_in_silence(events):
    program = "import sys, headwater; sys.modules['aiohttp'] = None; headwater.instrument(); import openai"
    assert events.python("-c", program).stderr == ""
