"""Pydantic AI: a writer that delegates to a researcher. Nothing here mentions Headwater.

pip install "pydantic-ai-slim[openai]"
export OPENAI_API_KEY=... OPENAI_BASE_URL=... MODEL=...
headwater run --file events.jsonl python examples/pydantic_ai_app.py
"""

import os

from pydantic_ai import Agent

MODEL = f"openai-chat:{os.environ.get('MODEL', 'gpt-4o-mini')}"

researcher = Agent(MODEL, name="researcher", instructions="Give three facts on the topic.")
writer = Agent(MODEL, name="writer", instructions="Ask for facts, then write one paragraph.")


@writer.tool_plain
async def research(topic: str) -> str:
    """Get facts on a topic."""
    return (await researcher.run(topic)).output


if __name__ == "__main__":
    print(writer.run_sync("Write about rivers.", conversation_id="demo").output)
