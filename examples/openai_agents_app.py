"""The OpenAI Agents SDK: a researcher with a tool, who hands off to a writer. Nothing here mentions Headwater.

pip install openai-agents
export OPENAI_API_KEY=... OPENAI_BASE_URL=... MODEL=...
headwater run --file events.jsonl python examples/openai_agents_app.py
"""

import os

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

# Few compatible servers have the Responses API, which is this framework's default.
model = OpenAIChatCompletionsModel(os.environ.get("MODEL", "gpt-4o-mini"), AsyncOpenAI())


@function_tool
def river_length(river: str) -> str:
    """Look up the length of a river."""
    return {"thames": "346 km", "severn": "354 km"}.get(river.lower(), "unknown")


writer = Agent("writer", instructions="Sum up the findings in a sentence.", model=model)
researcher = Agent(
    "researcher", instructions="Find the facts, then hand off.", model=model, tools=[river_length], handoffs=[writer]
)

if __name__ == "__main__":
    config = RunConfig(tracing_disabled=True)
    print(Runner.run_sync(researcher, "Is the Thames longer than the Severn?", run_config=config).final_output)
