"""A support service on FastAPI and LangGraph. Nothing here mentions Headwater."""

import os
from uuid import UUID

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel


def find_order(number: int) -> str:
    """Look an order up."""
    return "shipped"


clerk = create_agent(ChatOpenAI(model="gpt-4o", stream_usage=True), [find_order], name="clerk")
app = FastAPI()


class Question(BaseModel):
    text: str
    chat: str
    user: str
    tenant: str
    request: UUID

    def arguments(self):
        metadata = {"user_id": self.user, "tenant_id": self.tenant}
        config = {"configurable": {"thread_id": self.chat}, "metadata": metadata, "run_id": self.request}
        return {"messages": self.text}, config


@app.get("/worker")
def worker():
    return os.getpid()


@app.post("/threaded")
def threaded(question: Question):
    return clerk.invoke(*question.arguments())["messages"][-1].text


@app.post("/awaited")
async def awaited(question: Question):
    return (await clerk.ainvoke(*question.arguments()))["messages"][-1].text


@app.post("/streamed")
async def streamed(question: Question):
    messages = clerk.astream(*question.arguments(), stream_mode="messages")
    return StreamingResponse(message.text async for message, _ in messages)
