"""650 healthy runs as the SDK sent them, from a FastAPI and LangGraph service against a scripted model server.

A line of `data/support.jsonl.gz` is one run, with each event's `ts` in seconds from its start.
"""

import gzip
from functools import cache
from pathlib import Path

import orjson

STREAM_TYPES = frozenset({"start", "tokens", "tool_start", "tool_end", "finish"})


@cache
def captured_runs() -> list[list[dict]]:
    with gzip.open(Path(__file__).with_name("data") / "support.jsonl.gz") as file:
        return [orjson.loads(line)["events"] for line in file]
