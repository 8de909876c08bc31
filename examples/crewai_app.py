"""CrewAI: a researcher with a tool, then a writer. Nothing here mentions Headwater.

pip install crewai
export OPENAI_API_KEY=... OPENAI_BASE_URL=... MODEL=... CREWAI_DISABLE_TELEMETRY=true
headwater run --file events.jsonl python examples/crewai_app.py
"""

import os

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

model = LLM(model=os.environ.get("MODEL", "gpt-4o-mini"), provider="openai")


@tool
def river_length(river: str) -> str:
    """Look up the length of a river."""
    return {"thames": "346 km", "severn": "354 km"}.get(river.lower(), "unknown")


researcher = Agent(
    role="researcher", goal="Find the facts.", backstory="A geographer.", llm=model, tools=[river_length]
)
writer = Agent(role="writer", goal="Be brief.", backstory="An editor.", llm=model)
tasks = [
    Task(description="Is the Thames longer than the Severn?", expected_output="Both lengths.", agent=researcher),
    Task(description="Sum up the findings.", expected_output="One sentence.", agent=writer),
]

if __name__ == "__main__":
    print(Crew(name="report", agents=[researcher, writer], tasks=tasks, tracing=False).kickoff())
