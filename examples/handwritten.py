"""An orchestrator with no framework and no model: two researchers in parallel, a writer and a critic.

HEADWATER_FILE=events.jsonl python examples/handwritten.py
headwater analyze events.jsonl
"""

import asyncio

import headwater

FACTS = {"source": "The Thames rises in Gloucestershire.", "mouth": "It flows into the North Sea."}


@headwater.tool
async def look_up(topic: str) -> str:
    await asyncio.sleep(0.05)
    return FACTS[topic]


async def research(topic: str) -> str:
    with headwater.agent("researcher", task=topic):
        return await look_up(topic)


@headwater.agent(task="write")
async def writer(notes: list[str]) -> str:
    draft = " ".join(notes)
    with headwater.stream() as stream:  # OpenAI and Anthropic streams need none of this.
        for _word in draft.split():
            await asyncio.sleep(0.02)
            stream.tokens(1)
    headwater.handoff("critic", payload=draft)
    return draft


@headwater.run(task_type="report", version="v1", agent="lead")
async def report() -> str:
    headwater.goal("Describe the Thames", success_criteria="every fact is used", max_steps=10)
    headwater.plan([*FACTS, {"id": "write", "depends_on": list(FACTS)}])
    notes = await asyncio.gather(*map(research, FACTS))
    headwater.handoff("writer", payload=notes, agent="researcher")
    draft = await writer(notes)
    with headwater.agent("critic"):
        headwater.verification("critic", all(fact in draft for fact in FACTS.values()))
    return draft


if __name__ == "__main__":
    print(asyncio.run(report()))
