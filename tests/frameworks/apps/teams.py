import asyncio

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, UserProxyAgent
from autogen_agentchat.base import Response, TaskResult
from autogen_agentchat.conditions import HandoffTermination, MaxMessageTermination, TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_core.tools import TextResultContent, ToolResult, Workbench
from autogen_ext.models.openai import OpenAIChatCompletionClient
from scenarios import call, main, run_example, scenario, script
from steering import steering

import headwater

model = OpenAIChatCompletionClient(model="gpt-4o", max_retries=0, stream_options={"include_usage": True})


def search(query: str) -> dict:
    """Search."""
    return {"found": query}


async def fetch(url: str) -> str:
    """Fetch."""
    raise ConnectionError("unreachable")


def agent(name, *steps, tools=(search,), **options):
    return AssistantAgent(name, model, system_message=script(name, *steps), tools=list(tools), **options)


def done():
    return TextMentionTermination("APPROVE")


def newsroom(streaming=False, **options):
    researcher = agent("researcher", call("search", query="a"), model_client_stream=streaming)
    writer = agent("writer", "APPROVE", model_client_stream=streaming)
    return RoundRobinGroupChat([researcher, writer], **{"termination_condition": done(), **options})


@scenario
async def round_robin():
    return (await newsroom().run(task="Go.")).stop_reason


@scenario
async def streamed():
    async for _ in newsroom(streaming=True).run_stream(task="Go."):
        pass


@scenario
async def many_on_one_runtime():
    runtime = SingleThreadedAgentRuntime()
    runtime.start()
    await asyncio.gather(*(newsroom(runtime=runtime).run(task="Go.") for _ in range(4)))
    await runtime.stop()


@scenario
async def done_at_the_limit():
    await newsroom(termination_condition=MaxMessageTermination(3) | done()).run(task="Go.")


@scenario
async def alone():
    solo = agent("solo", call("search", query="a"), "Found.", reflect_on_tool_use=True)
    await solo.run(task="Go.")
    await solo.on_messages([TextMessage(content="Again.", source="user")], CancellationToken())


class Echo(BaseChatAgent):
    produced_message_types = (TextMessage,)

    async def on_messages(self, messages, cancellation_token):
        return Response(chat_message=TextMessage(content=messages[-1].content, source=self.name))

    async def on_reset(self, cancellation_token):
        pass


@scenario
async def custom_and_human():
    person = UserProxyAgent("person", input_func=lambda _: "APPROVE")
    team = RoundRobinGroupChat([agent("writer", "Draft."), Echo("echo", ""), person], termination_condition=done())
    with headwater.run("mine"):
        await team.run(task="Go.")


@scenario
async def selector():
    agents = [agent("critic", "APPROVE"), agent("writer", "Draft.")]
    prompt = script("desk", "writer", "critic")
    options = {"selector_prompt": prompt, "allow_repeated_speaker": True, "termination_condition": done()}
    await SelectorGroupChat(agents, model, name="desk", **options).run(task="Go.")


def helpdesk():
    triage = agent("triage", call("search", query="a"), call("transfer_to_billing"), handoffs=["billing"])
    billing = agent("billing", call("transfer_to_user"), handoffs=["user"])
    return Swarm(
        [triage, billing, agent("legal", "APPROVE")], termination_condition=HandoffTermination("user") | done()
    )


@scenario
async def swarm():
    await helpdesk().run(task="Go.")


@scenario
async def rerouted():
    with steering({"billing": "legal"}):
        await helpdesk().run(task="Go.")


@scenario
async def graph():
    lead, left, right, judge = (agent(name, "Done slowly.") for name in ("lead", "left", "right", "judge"))
    builder = DiGraphBuilder().add_node(lead).add_node(left).add_node(right).add_node(judge)
    builder.add_edge(lead, left).add_edge(lead, right).add_edge(left, judge).add_edge(right, judge)
    await GraphFlow(builder.get_participants(), builder.build()).run(task="Go.")


@scenario
async def nested_team():
    both = [newsroom(name="inner"), agent("editor", "PRINT")]
    await RoundRobinGroupChat(both, termination_condition=TextMentionTermination("PRINT")).run(task="Go.")


@scenario
async def agent_as_tool():
    await agent("lead", call("expert", task="why"), tools=[AgentTool(agent("expert", "Because."))]).run(task="Go.")


@scenario
async def turn_limit():
    await newsroom(max_turns=1).run(task="Go.")


@scenario
async def message_limit():
    with headwater.run("mine"):
        await newsroom(termination_condition=MaxMessageTermination(2)).run(task="Go.")


@scenario
async def model_fails():
    await RoundRobinGroupChat([agent("writer", 500)]).run(task="Go.")


@scenario
async def intercepted():
    @headwater.tool
    def count() -> int:
        """Count."""
        return 7

    steps = call("count"), call("search", query="a"), call("fetch", url="x"), "Done."
    with steering(search="canned", fetch=TimeoutError("injected")) as steered:
        result = await agent("clerk", *steps, tools=[count, search, fetch], max_tool_iterations=5).run(task="Go.")
    told = [each.content[0].content for each in result.messages if each.type == "ToolCallExecutionEvent"]
    return [steered.asked, steered.seen, told]


@scenario
async def review_loop():
    writer, critic = agent("writer", "First.", "Second."), agent("critic", "REVISE", "PRINT")
    printer = agent("printer", "Printed.")
    builder = DiGraphBuilder().add_node(writer).add_node(critic).add_node(printer).set_entry_point(writer)
    builder.add_edge(writer, critic).add_edge(critic, writer, "REVISE").add_edge(critic, printer, "PRINT")
    await GraphFlow(builder.get_participants(), builder.build(), max_turns=9).run(task="Go.")


@scenario
async def back_and_forth_with_progress():
    steps = [step for number in range(4) for step in (call("search", query=str(number)), call("transfer_to_b"))]
    a, b = agent("a", *steps, "APPROVE", handoffs=["b"]), agent("b", call("transfer_to_a"), handoffs=["a"])
    await Swarm([a, b], termination_condition=done()).run(task="Go.")


@scenario
async def left_at_the_result():
    stream = newsroom(max_turns=1).run_stream(task="Go.")
    async for item in stream:
        if isinstance(item, TaskResult):
            break
    await stream.aclose()


class Remote(Workbench):
    async def list_tools(self):
        return [{"name": "ping"}]

    async def call_tool(self, name, arguments=None, cancellation_token=None, call_id=None):
        return ToolResult(name=name, result=[TextResultContent(content="down")], is_error=True)

    start = stop = reset = save_state = load_state = None


@scenario
async def workbench():
    await agent("prober", call("ping"), tools=[], workbench=Remote()).run(task="Go.")


@scenario
def example():
    run_example("autogen_app.py")


@scenario
async def unusable_tool_calls():
    await agent("clerk", [["missing", {}], ["search", "{not json"]]).run(task="Go.")


@scenario
async def labelled():
    await newsroom().run(task=TextMessage(content="Go.", source="user", metadata={"user_id": "ann"}))


main()
