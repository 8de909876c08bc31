import asyncio
import operator
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from langgraph.types import Command, Send, interrupt
from scenarios import call, main, run_example, scenario, script
from steering import steering

import headwater

model = ChatOpenAI(model="gpt-4o", stream_usage=True, max_retries=0)
TASK = {"messages": [("user", "Write about rivers.")]}
THREAD = {"configurable": {"thread_id": "t"}}


@tool
def search(query: str) -> dict:
    """Search."""
    return {"found": query}


class Fetch(BaseTool):
    name: str = "fetch"
    description: str = "Fetch."
    handle_tool_error: bool = True

    def _run(self, url: str):
        raise ToolException("unreachable")


def agent(name, *steps, tools=(search,), **options):
    return create_agent(model, tools, system_prompt=script(name, *steps), name=name, **options)


def speaker(name, *steps):
    prompt = script(name, *steps)
    return lambda state: {"messages": [model.invoke([("system", prompt), *state["messages"]])]}


def in_sequence(checkpointer=None, **nodes):
    graph = StateGraph(MessagesState).add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes))).compile(checkpointer=checkpointer)


def newsroom():
    graph = StateGraph(MessagesState)
    graph.add_node("researcher", speaker("researcher", call("search", query="a") + call("search", query="b"), "Notes."))
    graph.add_node("tools", ToolNode([search]))
    graph.add_node("tidy", lambda state: None)
    graph.add_node("writer", speaker("writer", "A draft."))
    graph.add_conditional_edges("researcher", tools_condition, {"tools": "tools", END: "tidy"})
    graph.add_edge(START, "researcher").add_edge("tools", "researcher").add_edge("tidy", "writer")
    return graph.compile(name="newsroom")


@scenario
def plain_nodes():
    return newsroom().invoke(TASK)["messages"][-1].content


@scenario
def streamed():
    return "".join(chunk.text for chunk, _ in newsroom().stream(TASK, stream_mode="messages"))[-8:]


@scenario
async def streamed_async():
    async for _ in newsroom().astream_events(TASK):
        pass


@scenario
async def many_at_once():
    graph = newsroom()
    jobs = [{"messages": [f"JOB-{number}"]} for number in range(6)]
    await asyncio.gather(*map(graph.ainvoke, jobs[:3]), asyncio.to_thread(graph.batch, jobs[3:]))


@scenario
def inside_a_run():
    with headwater.run("mine"):
        newsroom().invoke(TASK)
        with headwater.agent("critic"):
            create_agent(model, system_prompt=script("critic", "Fine.")).invoke(TASK)


@scenario
def subgraphs():
    desk = in_sequence(writer=speaker("writer", "Draft."), editor=speaker("editor", "Edited."))
    critic = in_sequence(call_model=speaker("critic", "Fine."))
    researcher = create_agent(model, [search], system_prompt=script("researcher", call("search", query="a"), "Notes."))
    in_sequence(researcher=researcher, desk=desk, critic=critic).invoke(TASK)


def transfer(name):
    @tool(f"transfer_to_{name}", description="Hand over.")
    def hand_over(call_id: Annotated[str, InjectedToolCallId]):
        return Command(goto=name, graph=Command.PARENT, update={"messages": [ToolMessage("ok", tool_call_id=call_id)]})

    return hand_over


def swarm(**steps):
    graph = StateGraph(MessagesState)
    for name in steps:
        graph.add_node(agent(name, *steps[name], tools=[search, *map(transfer, steps)]))
    return graph.add_edge(START, next(iter(steps))).compile()


@scenario
async def command_handoffs():
    await swarm(triage=[call("search", query="a"), call("transfer_to_billing")], billing=["Paid."]).ainvoke(TASK)


@scenario
def ping_pong():
    swarm(a=[call("transfer_to_b")], b=[call("transfer_to_a")]).invoke(TASK, {"recursion_limit": 9})


@scenario
def agent_in_a_tool():
    expert = agent("expert", "An answer.")

    @tool
    def consult(question: str) -> str:
        """Ask."""
        return expert.invoke({"messages": [question]})["messages"][-1].text

    agent("lead", call("consult", question="why"), "Done.", tools=[consult]).invoke(TASK)


class Parts(MessagesState):
    parts: Annotated[list, operator.add]


@scenario
async def fan_out():
    prompt = script("worker", "Done slowly.")

    async def worker(part):
        return {"parts": [(await model.ainvoke([("system", prompt), ("user", part)])).text]}

    graph = StateGraph(Parts).add_node("planner", speaker("planner", "Three parts.")).add_node(worker)
    graph.add_node("writer", speaker("writer", "All."))
    graph.add_conditional_edges("planner", lambda _: [Send("worker", part) for part in "abc"])
    await graph.add_edge(START, "planner").add_edge("worker", "writer").compile().ainvoke(TASK)


@scenario
def functional():
    draft, review = task(speaker("draft", "Draft."), name="draft"), task(speaker("review", "Fine."), name="review")

    @entrypoint()
    def essay(state):
        return review(draft(state).result()).result()

    essay.invoke(TASK)


def with_approval():
    return in_sequence(
        InMemorySaver(),
        researcher=speaker("researcher", "Notes."),
        approval=lambda _: {"messages": [interrupt("Go on?")]},
        writer=speaker("writer", "Draft."),
    )


@scenario
def paused():
    for update in with_approval().stream(TASK, THREAD):
        if "__interrupt__" in update:
            break


@scenario
def resumed_twice_on_one_thread():
    graph = with_approval()
    for _ in range(2):
        graph.invoke(TASK, THREAD)
        graph.invoke(Command(resume="yes"), THREAD)


@scenario
def resumed_by_another_process():
    from headwater.integrations.frameworks.common import sessions

    graph = with_approval()
    graph.invoke(TASK, THREAD)
    sessions._paused.clear()
    graph.invoke(Command(resume="yes"), THREAD)


@scenario
def at_a_breakpoint():
    graph = in_sequence(InMemorySaver(), researcher=speaker("researcher", "Notes."), writer=speaker("writer", "Draft."))
    graph.invoke(TASK, THREAD, interrupt_before=["writer"])
    graph.update_state(THREAD, {"messages": ["Be brief."]})
    graph.invoke(None, THREAD)


@scenario
async def tool_refused():
    clerk = agent("clerk", call("search", query="a"), "Sorry.", middleware=[HumanInTheLoopMiddleware({"search": True})])
    graph = in_sequence(InMemorySaver(), triage=speaker("triage", "Over to you."), clerk=clerk)
    await graph.ainvoke(TASK, THREAD)
    await graph.ainvoke(Command(resume={"decisions": [{"type": "reject"}]}), THREAD)


@scenario
def call_limit():
    looping = agent("looper", call("search", query="a"), middleware=[ModelCallLimitMiddleware(run_limit=2)])
    in_sequence(looper=looping).invoke(TASK)


@scenario
def out_of_steps():
    looping = create_react_agent(model, [search], prompt=script("looper", call("search", query="a")), name="looper")
    with headwater.run("mine"):
        looping.invoke(TASK, {"recursion_limit": 4})


@scenario
def model_fails():
    in_sequence(writer=agent("writer", 500)).invoke(TASK)


@scenario
def node_fails():
    in_sequence(writer=speaker("writer", "Draft."), publish=lambda _: 1 / 0).invoke(TASK)


@scenario
def tool_fails():
    agent("reader", call("fetch", url="x"), "Done anyway.", tools=[Fetch()]).invoke(TASK)


@scenario
def chain():
    prompt = ChatPromptTemplate([("system", script("summarizer", "Short.")), ("user", "{text}")])
    summarize = (prompt | model | StrOutputParser()).with_config(run_name="summarizer")
    return [summarize.invoke({"text": "a"}), "".join(summarize.stream({"text": "b"}))]


@scenario
async def intercepted():
    ran = []

    @tool("lookup")
    @headwater.tool(tool_version="2")
    def look_up(key: str) -> tuple:
        """Look up."""
        ran.append(key)
        return (key,)

    steps = call("lookup", key="real"), call("search", query="a"), call("fetch", url="x"), "Done."
    with steering(search={"found": "canned"}, fetch=ToolException("injected")) as steered:
        state = await agent("clerk", *steps, tools=[look_up, search, Fetch()]).ainvoke(TASK)
    return [ran, steered.asked, steered.seen, [each.text for each in state["messages"] if each.type == "tool"][1:]]


@scenario
def rerouted():
    with steering({"billing": "legal"}):
        swarm(triage=[call("transfer_to_billing")], billing=["Paid."], legal=["Sued."]).invoke(TASK)


@scenario
def same_answers_for_each_item():
    graph = StateGraph(Parts).add_sequence(
        [
            ("sorter", speaker("sorter", "Spam.")),
            ("checker", speaker("checker", "Agreed.")),
            ("next_item", lambda state: {"parts": [len(state["parts"])]}),
        ]
    )
    graph.add_conditional_edges("next_item", lambda state: "sorter" if len(state["parts"]) < 5 else END)
    graph.add_edge(START, "sorter").compile().invoke(TASK)


@scenario
def example():
    run_example("langgraph_app.py")


main()
