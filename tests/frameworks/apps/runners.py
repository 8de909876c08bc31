import asyncio
import sys
from pathlib import Path

from agents import (
    Agent,
    FunctionTool,
    ModelSettings,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    handoff,
    trace,
)
from agents.mcp import MCPServerStdio
from scenarios import call, main, run_example, scenario, script
from steering import steering

import headwater


@function_tool
def search(query: str) -> dict:
    return {"found": query}


@function_tool
async def fetch(url: str) -> str:
    raise ConnectionError("unreachable")


def agent(name, *steps, tools=(search,), **options):
    settings = ModelSettings(include_usage=True)
    return Agent(name, instructions=script(name, *steps), tools=list(tools), model_settings=settings, **options)


def newsroom():
    steps = call("search", query="a") + call("search", query="b"), call("transfer_to_writer")
    return agent("researcher", *steps, handoffs=[agent("writer", "A draft.")])


async def drained(result):
    async for _ in result.stream_events():
        pass
    return result


@scenario
def synchronous():
    return Runner.run_sync(newsroom(), "Go.").final_output


@scenario
async def streamed():
    return (await drained(Runner.run_streamed(newsroom(), "Go."))).final_output


@scenario
async def many_at_once():
    first = newsroom()
    await asyncio.gather(*(Runner.run(first, f"JOB-{number}") for number in range(4)))


@scenario
async def agents_as_tools():
    experts = [agent(name, "Answered slowly.").as_tool(name, "Ask.") for name in ("north", "south")]
    await Runner.run(agent("lead", call("north", input="a") + call("south", input="b"), "Done.", tools=experts), "Go.")


@scenario
async def inside_a_run():
    with headwater.run("mine"):
        await Runner.run(agent("writer", "Draft."), "Go.")
        with headwater.agent("critic"):
            await Runner.run(agent("critic", "Fine."), "Go.")


@scenario
async def inside_a_trace():
    with trace("essay"):
        await Runner.run(agent("writer", "Draft."), "Go.")
        await Runner.run(agent("critic", "Fine."), "Go.")


@scenario
async def approved():
    @function_tool(needs_approval=True)
    @headwater.tool(impact="high")
    def refund(order: int) -> str:
        return "refunded"

    clerk = agent("clerk", call("refund", order=7), "Done.", tools=[refund])
    saved = (await Runner.run(clerk, "Go.")).to_state().to_json()
    state = await RunState.from_json(clerk, saved)
    state.approve(state.get_interruptions()[0])
    await drained(Runner.run_streamed(clerk, state))


@scenario
async def turn_limit():
    await Runner.run(agent("looper", call("search", query="a")), "Go.", max_turns=2)


@scenario
async def turn_limit_streamed():
    await drained(Runner.run_streamed(agent("looper", call("search", query="a")), "Go.", max_turns=2))


@scenario
async def turn_limit_handled():
    handlers = {"max_turns": lambda _: "Sorry."}
    await Runner.run(agent("looper", call("search", query="a")), "Go.", max_turns=2, error_handlers=handlers)


@scenario
async def ping_pong():
    a = agent("a", call("transfer_to_b"))
    a.handoffs.append(agent("b", call("transfer_to_a"), handoffs=[a]))
    await Runner.run(a, "Go.", max_turns=9)


@scenario
async def tools_fail():
    @function_tool(timeout=0.01)
    async def hang() -> str:
        await asyncio.sleep(60)

    await Runner.run(agent("reader", call("fetch", url="x"), call("hang"), "Done.", tools=[fetch, hang]), "Go.")


@scenario
async def intercepted():
    async def by_hand(_context, _arguments):
        return 7

    count = FunctionTool("count", "Count.", {"type": "object", "properties": {}}, by_hand)
    steps = call("count"), call("search", query="a"), call("fetch", url="x"), "Done."
    with steering(search="canned", fetch=TimeoutError("injected")) as steered:
        result = await Runner.run(agent("clerk", *steps, tools=[count, search, fetch]), "Go.")
    told = [item.output for item in result.new_items if item.type == "tool_call_output_item"]
    return [steered.asked, steered.seen, told]


@scenario
async def rerouted():
    others = [agent("billing", "Paid."), handoff(agent("legal", "Sued."))]
    with steering({"billing": "legal"}):
        await Runner.run(agent("triage", call("transfer_to_billing"), handoffs=others), "Go.")


@scenario
async def inside_its_own_turn():
    with headwater.run("mine"), headwater.agent("researcher"):
        await Runner.run(newsroom(), "Go.")


@scenario
def example():
    run_example("openai_agents_app.py")


@scenario
async def mcp_tool_fails():
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("stock_server.py"))]}
    steps = call("count_stock", item="rope"), call("count_stock", item="tar"), "Done."
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        await Runner.run(agent("clerk", *steps, mcp_servers=[server]), "Go.")


@scenario
async def missing_tool_answered():
    config = RunConfig(tool_not_found_behavior="return_error_to_model")
    await Runner.run(agent("clerk", call("missing"), "Done."), "Go.", run_config=config)


@scenario
async def missing_tool_raised():
    await Runner.run(agent("clerk", call("missing")), "Go.")


@scenario
async def labelled():
    config = RunConfig(trace_id="trace_7", trace_metadata={"tenant": "acme"})
    options = {"run_config": config, "session": SQLiteSession("chat-1"), "context": {"user_id": "ann"}}
    await Runner.run(newsroom(), "Go.", **options)
    await drained(Runner.run_streamed(newsroom(), "Go.", **options))


main()
