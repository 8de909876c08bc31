"""Run an application's scenarios one after another, since importing a framework takes seconds."""

import asyncio
import inspect
import itertools
import json
import os
import runpy
import time
import traceback
from pathlib import Path

SCENARIOS = []
_numbers = itertools.count()  # Two equal scripts are followed separately.


def scenario(function):
    SCENARIOS.append(function)
    return function


def script(agent, *steps):
    """A system prompt that tells the model server who is asking, and what to answer each time.

    A step is a text, an HTTP status, or a list of tool calls and output items. The last one repeats.
    """
    return f"You are {agent}. SCRIPT:{json.dumps([agent, steps, next(_numbers)]).encode().hex()}."


def call(tool, **arguments):
    return [[tool, arguments]]


def run_example(name):
    runpy.run_path(str(Path(os.environ["EXAMPLES"], name)), run_name="__main__")


def main():
    outcomes = {}
    for function in SCENARIOS:
        outcome = outcomes[function.__name__] = {"began": time.time()}
        try:
            result = function()
            outcome["result"] = asyncio.run(result) if inspect.iscoroutine(result) else result
        except Exception as error:
            outcome.update(raised=type(error).__name__, traceback=traceback.format_exc())
        outcome["ended"] = time.time()
        time.sleep(0.005)  # Events are given to scenarios by their time.
    Path(os.environ["OUTCOMES"]).write_text(json.dumps(outcomes, default=repr))
