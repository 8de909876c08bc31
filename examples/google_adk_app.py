"""Google ADK: a researcher with a tool, which transfers to a writer. Nothing here mentions Headwater.

pip install google-adk
export GOOGLE_API_KEY=... MODEL=...
headwater run --file events.jsonl python examples/google_adk_app.py
"""

import asyncio
import os

from google.adk.agents import LlmAgent
from google.adk.runners import InMemoryRunner

MODEL = os.environ.get("MODEL", "gemini-2.5-flash")


def search(query: str) -> str:
    """Look something up."""
    return f"Notes on {query}: the Nile is about 6,650 km long."


writer = LlmAgent(name="writer", model=MODEL, instruction="Write one paragraph from the notes.")
researcher = LlmAgent(
    name="researcher",
    model=MODEL,
    instruction="Search once, then transfer to the writer.",
    tools=[search],
    sub_agents=[writer],
)

if __name__ == "__main__":
    asyncio.run(InMemoryRunner(researcher).run_debug("Write about rivers."))
