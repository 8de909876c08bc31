"""Model clients that have transports of their own: Gemini, Bedrock and LiteLLM."""

import json
import os

import anthropic
import boto3
import litellm
import openai
from botocore.config import Config
from google import genai
from scenarios import call, main, scenario, script

import headwater

URL = os.environ["ANTHROPIC_BASE_URL"]
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
QUESTION = [{"role": "user", "content": "Go."}]
litellm.telemetry = False
bedrock = boto3.client("bedrock-runtime", config=Config(retries={"mode": "standard", "total_max_attempts": 2}))


def as_writer(function):
    return scenario(headwater.run(headwater.agent("writer")(function)))


def gemini(*steps):
    return {"model": "gemini-2.5-flash", "contents": "Go.", "config": {"system_instruction": script("writer", *steps)}}


@as_writer
def gemini_sync():
    with genai.Client() as client:
        whole = client.models.generate_content(**gemini("A draft.")).text
        return [whole, "".join(chunk.text for chunk in client.models.generate_content_stream(**gemini("A draft.")))]


@as_writer
async def gemini_async():
    async with genai.Client().aio as client:
        whole = (await client.models.generate_content(**gemini("A draft."))).text
        chunks = await client.models.generate_content_stream(**gemini("A draft."))
        return [whole, "".join([chunk.text async for chunk in chunks])]


@as_writer
async def gemini_fails():
    async with genai.Client().aio as client:
        await client.models.generate_content(**gemini(429))


def converse(*steps, **options):
    messages = [{"role": "user", "content": [{"text": "Go."}]}]
    return {"modelId": CLAUDE, "system": [{"text": script("writer", *steps)}], "messages": messages, **options}


@as_writer
def bedrock_converse():
    whole = bedrock.converse(**converse("A draft."))["output"]["message"]["content"][0]["text"]
    events = bedrock.converse_stream(**converse("A draft."))["stream"]
    return [
        whole,
        "".join(each["contentBlockDelta"]["delta"]["text"] for each in events if "contentBlockDelta" in each),
    ]


@as_writer
def bedrock_invoke():
    request = {"anthropic_version": "bedrock-2023-05-31", "system": script("writer", "A draft."), "messages": QUESTION}
    whole = json.load(bedrock.invoke_model(modelId=CLAUDE, body=json.dumps(request))["body"])
    events = bedrock.invoke_model_with_response_stream(modelId=CLAUDE, body=json.dumps(request))["body"]
    deltas = [json.loads(each["chunk"]["bytes"]).get("delta", {}) for each in events]
    return [whole["content"][0]["text"], "".join(each.get("text", "") for each in deltas)]


@as_writer
def bedrock_through_anthropic():
    client = anthropic.AnthropicBedrock(base_url=URL, aws_region="us-east-1")
    request = {"model": CLAUDE, "max_tokens": 50, "system": script("writer", "A draft."), "messages": QUESTION}
    with client.messages.stream(**request) as stream:
        streamed = stream.get_final_text()
    return [client.messages.create(**request).content[0].text, streamed]


@as_writer
def bedrock_retries():
    tools = {"tools": [{"toolSpec": {"name": "search", "inputSchema": {"json": {}}}}]}
    options = {"toolConfig": tools, "inferenceConfig": {"temperature": 0.5}}
    list(bedrock.converse_stream(**converse(503, call("search", query="a"), **options))["stream"])


def routes():
    system = [{"role": "system", "content": script("writer", "A draft.")}]
    for model, base in {
        "openai/gpt-4o": f"{URL}/v1",
        "hosted_vllm/small": f"{URL}/v1",
        "anthropic/claude-sonnet-4-5": URL,
        "gemini/gemini-2.5-flash": f"{URL}/v1beta",
        f"bedrock/{CLAUDE}": URL,
    }.items():
        key = {} if "bedrock" in model else {"api_key": "test"}
        yield {"model": model, "api_base": base, "messages": system + QUESTION, **key}


STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


@as_writer
def litellm_sync():
    whole = [litellm.completion(**route).choices[0].message.content for route in routes()]
    return whole + [text_of(litellm.completion(**route, **STREAMED)) for route in routes()]


@as_writer
async def litellm_async():
    whole = [(await litellm.acompletion(**route)).choices[0].message.content for route in routes()]
    return whole + [
        text_of([each async for each in await litellm.acompletion(**route, **STREAMED)]) for route in routes()
    ]


@scenario
async def litellm_labelled():
    await litellm.acompletion(**next(routes()), user="ann", metadata={"session_id": "chat-1", "tenant_id": "acme"})


@as_writer
async def embeddings():
    text = script("writer", "")
    openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=text)
    await litellm.aembedding("text-embedding-3-small", [text], api_base=f"{URL}/v1")
    with genai.Client() as client:
        client.models.embed_content(model="gemini-embedding-001", contents=text)
    answer = bedrock.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=json.dumps({"inputText": text}))
    return json.load(answer["body"])["embedding"]


@scenario
def marked_by_hand():
    @headwater.model("titan")
    def ask():
        return bedrock.converse(**converse("A draft."))["stopReason"]

    ask()


main()
