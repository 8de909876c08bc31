"""Pydantic AI."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool, UsageLimits
from scenarios import call, main, run_example, scenario, script

import headwater

ran = []


def search(query: str) -> dict:
    ran.append(query)
    return {"found": query}


def fetch(url: str) -> str:
    raise ModelRetry("unreachable")


def agent(name, *steps, tools=(search,), model="openai-chat:gpt-4o", **options):
    return Agent(model, name=name, instructions=script(name, *steps), tools=list(tools), **options)


def clerk(**options):
    return agent("clerk", call("search", query="a") + call("search", query="b"), "A draft.", **options)


@scenario
def synchronous():
    return clerk().run_sync("Go.").output


@scenario
async def on_the_responses_api():
    return (await clerk(model="openai-responses:gpt-4o").run("Go.")).output


@scenario
async def streamed():
    async with clerk().run_stream("Go.") as result:
        return await result.get_output()


@scenario
async def node_by_node():
    async with clerk().iter("Go.") as run:
        async for _ in run:
            pass
    return run.result.output


@scenario
async def many_at_once():
    one = clerk()
    await asyncio.gather(*(one.run(f"JOB-{number}") for number in range(4)))


@scenario
async def named_by_its_variable():
    scribe = Agent("openai-chat:gpt-4o", instructions=script("scribe", "Done."))
    async with scribe.iter("Go.") as run:
        async for _ in run:
            pass


@scenario
async def delegating():
    async def consult(question: str) -> str:
        return (await agent("expert", call("search", query="a"), "Because.").run(question)).output

    await agent("lead", call("consult", question="Why?"), "Done.", tools=[consult]).run("Go.")


@scenario
async def structured():
    class Verdict(BaseModel):
        good: bool

    return (await agent("judge", call("final_result", good=True), output_type=Verdict).run("Go.")).output.good


@scenario
async def tools_fail():
    steps = call("fetch", url="x"), call("search", wrong=1), call("missing"), "Done."
    await agent("reader", *steps, tools=[search, fetch]).run("Go.")


@scenario
async def request_limit():
    await agent("looper", call("search", query="a")).run("Go.", usage_limits=UsageLimits(request_limit=2))


@scenario
async def approved():
    tools = [Tool(search, requires_approval=True)]
    one = agent("clerk", call("search", query="a"), "Done.", tools=tools, output_type=[str, DeferredToolRequests])
    first = await one.run("Go.")
    decisions = DeferredToolResults(approvals={each.tool_call_id: True for each in first.output.approvals})
    await one.run(message_history=first.all_messages(), deferred_tool_results=decisions)


@scenario
async def labelled():
    @dataclass
    class Dependencies:
        tenant_id: int
        service: str = "hosting"

    await clerk().run("Go.", conversation_id="chat-1", user_id="ann", run_id="job-7", deps=Dependencies(42))


@scenario
async def conversation():
    one = agent("clerk", "Yes.")
    await one.run("And?", message_history=(await one.run("Go.")).all_messages())


@scenario
async def replayed():
    one = clerk()
    with headwater.record("typed.json"):
        await one.run("Go.")
    ran.clear()
    with headwater.replay("typed.json"):
        return [(await one.run("Go.")).output, ran[:]]


@scenario
async def replayed_from_before_the_hooks():
    """Such a recording has model calls with no agent, and no tools."""
    one, path = clerk(), Path("earlier.json")
    with headwater.record(path):
        await one.run("Go.")
    recording = json.loads(path.read_text())
    del recording["hooks_version"]
    calls = [each for each in recording["decisions"] if each["kind"] == "model"]
    recording["decisions"] = [{**each, "number": number, "agent": None} for number, each in enumerate(calls, 1)]
    path.write_text(json.dumps(recording))
    ran.clear()
    with headwater.replay(path):
        return [(await one.run("Go.")).output, sorted(ran)]


@scenario
def example():
    run_example("pydantic_ai_app.py")


main()
