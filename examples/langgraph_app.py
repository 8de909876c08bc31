"""LangGraph: a researcher with a tool, then a writer. Nothing here mentions Headwater.

pip install langchain langchain-openai
export OPENAI_API_KEY=... OPENAI_BASE_URL=... MODEL=...
headwater run --file events.jsonl python examples/langgraph_app.py
"""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

model = ChatOpenAI(model=os.environ.get("MODEL", "gpt-4o-mini"))


def river_length(river: str) -> str:
    """Look up the length of a river."""
    return {"thames": "346 km", "severn": "354 km"}.get(river.lower(), "unknown")


def writer(state: MessagesState) -> dict:
    return {"messages": [model.invoke([("system", "Sum up the findings in a sentence."), *state["messages"]])]}


graph = StateGraph(MessagesState)
graph.add_node(create_agent(model, [river_length], system_prompt="Find the facts.", name="researcher"))
graph.add_node(writer)
graph.add_edge(START, "researcher")
graph.add_edge("researcher", "writer")

if __name__ == "__main__":
    state = graph.compile(name="report").invoke({"messages": ["Is the Thames longer than the Severn?"]})
    print(state["messages"][-1].text)
