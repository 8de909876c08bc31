"""LangChain's companion packages, and one framework inside another."""

import asyncio

from agents import Agent, Runner, function_tool
from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from scenarios import call, main, scenario, script

model = ChatOpenAI(model="gpt-4o", stream_usage=True)
TASK = {"messages": ["Go."]}


@tool
def search(query: str) -> str:
    """Search."""
    return query


def agent(name, *steps, tools=(search,)):
    return create_agent(model, tools, system_prompt=script(name, *steps), name=name)


@scenario
def supervisor():
    workers = [agent("researcher", call("search", query="a"), "Notes."), agent("writer", "Draft.")]
    prompt = script("supervisor", call("transfer_to_researcher"), call("transfer_to_writer"), "Done.")
    create_supervisor(workers, model=model, prompt=prompt).compile().invoke(TASK)


@scenario
def swarm():
    triage = agent("triage", call("transfer_to_billing"), tools=[create_handoff_tool(agent_name="billing")])
    create_swarm([triage, agent("billing", "Paid.")], default_active_agent="triage").compile().invoke(TASK)


def executor(*steps, **options):
    prompt = ChatPromptTemplate([("system", script("classic", *steps)), ("placeholder", "{agent_scratchpad}")])
    planner = create_tool_calling_agent(model, [search], prompt)
    return AgentExecutor(name="classic", agent=planner, tools=[search], **options)


@scenario
def classic():
    executor(call("search", query="a"), "Done.").invoke({})


@scenario
def classic_limit():
    list(executor(call("search", query="a"), max_iterations=2).stream({}))


@scenario
async def runner_in_a_graph():
    async def write(_state):
        await Runner.run(Agent("writer", instructions=script("writer", "Draft.")), "Go.")

    nodes = [("researcher", agent("researcher", "Notes.")), write, ("critic", agent("critic", "Fine."))]
    await StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "researcher").compile().ainvoke(TASK)


@scenario
async def graph_in_a_runner():
    @function_tool
    async def consult() -> str:
        await asyncio.to_thread(agent("expert", "Because.").invoke, TASK)
        return "asked"

    await Runner.run(Agent("lead", instructions=script("lead", call("consult"), "Done."), tools=[consult]), "Go.")


@scenario
def classic_missing_tool():
    executor(call("missing"), "Done.").invoke({}, {"metadata": {"user_id": "ann"}})


@scenario
def bare_model():
    model.invoke([("system", script("mixed", "Yes."))], {"metadata": {"user_id": "ann"}})


@scenario
def missing_tool():
    agent("clerk", *[call("check_stock", item="rope")] * 5, "Done.").invoke(TASK)


@scenario
def tool_that_only_the_graph_has():
    bound = model.bind_tools([{"name": "other", "parameters": {}}])
    prompt = [("system", script("clerk", call("search", query="a")))]
    nodes = [("clerk", lambda _: {"messages": [bound.invoke(prompt)]}), ("tools", ToolNode([search]))]
    StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "clerk").compile().invoke(TASK)


main()
