"""Google's Agent Development Kit, with its own Gemini client."""

import asyncio
import itertools

from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.adk.workflow import Workflow
from google.genai import types
from scenarios import call, main, run_example, scenario, script

sessions = itertools.count()


def search(query: str) -> dict:
    """Search."""
    return {"found": query}


def fetch(url: str) -> str:
    """Fetch."""
    raise ConnectionError("unreachable")


def agent(name, *steps, tools=(search,), **options):
    return LlmAgent(name=name, model="gemini-2.5-flash", instruction=script(name, *steps), tools=list(tools), **options)


def newsroom():
    steps = call("search", query="a") + call("search", query="b"), call("transfer_to_agent", agent_name="writer")
    return agent("researcher", *steps, sub_agents=[agent("writer", "A draft.")])


def prepared(root, text="Go.", **options):
    runner = InMemoryRunner(root, app_name="shop")
    runner.auto_create_session = True
    message = types.Content(role="user", parts=[types.Part(text=text)])
    return runner, {"user_id": "ann", "session_id": f"chat-{next(sessions)}", "new_message": message, **options}


async def ask(root, text="Go.", **options):
    runner, request = prepared(root, text, **options)
    events = [event async for event in runner.run_async(**request)]
    return events[-1].content and events[-1].content.parts[0].text


@scenario
async def transfer():
    return await ask(newsroom(), session_id="chat", run_config=RunConfig(custom_metadata={"tenant": "acme"}))


@scenario
def synchronous():
    runner, request = prepared(newsroom())
    return list(runner.run(**request))[-1].content.parts[0].text


@scenario
async def streamed():
    return await ask(newsroom(), run_config=RunConfig(streaming_mode=StreamingMode.SSE))


@scenario
async def many_at_once():
    root = newsroom()
    await asyncio.gather(*(ask(root, f"JOB-{number}") for number in range(3)))


@scenario
async def in_sequence_and_parallel():
    fork = ParallelAgent(name="fork", sub_agents=[agent(name, "Answered slowly.") for name in ("north", "south")])
    await ask(SequentialAgent(name="line", sub_agents=[agent("planner", "A plan."), fork, agent("writer", "Done.")]))


@scenario
async def as_a_graph():
    await ask(Workflow(name="graph", edges=[("START", agent("planner", "A plan."), agent("writer", "Done."))]))


@scenario
async def agent_as_a_tool():
    tools = [AgentTool(agent("expert", "Because."))]
    await ask(agent("lead", call("expert", request="Why?"), "Done.", tools=tools), session_id="outer")


@scenario
async def going_round():
    await ask(LoopAgent(name="loop", max_iterations=5, sub_agents=[agent("a", "Again."), agent("b", "No.")]))


@scenario
async def tools_fail():
    steps = call("fetch", url="x"), call("search"), call("missing"), "Done."
    await ask(agent("reader", *steps, tools=[search, fetch], on_tool_error_callback=lambda **_: {"sorry": True}))


@scenario
async def call_limit():
    await ask(agent("looper", call("search", query="a")), run_config=RunConfig(max_llm_calls=2))


@scenario
def example():
    run_example("google_adk_app.py")


main()
