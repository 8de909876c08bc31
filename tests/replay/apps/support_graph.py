"""A LangGraph application: triage, then a researcher with parallel tools and an auditor side by side, then a writer."""

import random
import time

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

ran = []


def order_status(order: int) -> dict:
    """Look an order up."""
    ran.append(order)
    time.sleep(random.random() / 50)
    return {"order": order, "state": "lost" if order == 7 else "sent"}


class State(MessagesState):
    audit: str


def build(url):
    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="test", streaming=True)

    def speaker(role):
        return lambda state: {"messages": [model.invoke([("system", role), *state["messages"]])]}

    graph = StateGraph(State)
    graph.add_node("triage", speaker("triage"))
    graph.add_node(create_agent(model, [order_status], system_prompt="research", name="researcher"))
    graph.add_node("auditor", lambda state: {"audit": model.invoke([("system", "audit"), *state["messages"]]).text})
    graph.add_node("writer", speaker("write"))
    graph.add_node("human", lambda state: {"audit": "a person took over"})
    graph.add_edge(START, "triage")
    graph.add_edge("triage", "researcher")
    graph.add_edge("triage", "auditor")
    graph.add_edge("researcher", "writer")
    return graph.compile(name="support")
