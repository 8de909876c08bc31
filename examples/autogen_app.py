"""AutoGen AgentChat: a researcher with a tool, then a writer. Nothing here mentions Headwater.

pip install autogen-agentchat "autogen-ext[openai]"
export OPENAI_API_KEY=... OPENAI_BASE_URL=... MODEL=...
headwater run --file events.jsonl python examples/autogen_app.py
"""

import asyncio
import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import SourceMatchTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

ABILITIES = {"function_calling": True, "vision": False, "json_output": False, "structured_output": False}


def river_length(river: str) -> str:
    """Look up the length of a river."""
    return {"thames": "346 km", "severn": "354 km"}.get(river.lower(), "unknown")


async def main() -> None:
    name = os.environ.get("MODEL", "gpt-4o-mini")
    model = OpenAIChatCompletionClient(model=name, model_info={"family": "unknown", **ABILITIES})
    researcher = AssistantAgent("researcher", model, tools=[river_length], system_message="Find the facts.")
    writer = AssistantAgent("writer", model, system_message="Sum up the findings in a sentence.")
    done = SourceMatchTermination(["writer"])
    team = RoundRobinGroupChat([researcher, writer], name="report", termination_condition=done)
    result = await team.run(task="Is the Thames longer than the Severn?")
    print(result.messages[-1].to_text())
    await model.close()


if __name__ == "__main__":
    asyncio.run(main())
