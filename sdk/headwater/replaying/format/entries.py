"""Entry points: say how a run was started, and start it again. Only what the application registered is called."""

import asyncio
import inspect
import linecache
import os
import sys
from collections.abc import AsyncIterable, Callable
from pathlib import Path
from typing import Any

from headwater.replaying.format.classes import module_name
from headwater.replaying.format.errors import RecordingError
from headwater.replaying.format.recordings import Recording
from headwater.replaying.format.values import decode
from headwater.tracing.interception import entry_points

_INSTALLED = {"site-packages", "dist-packages", "bin", "Scripts"}


def describe(function: Callable[..., Any], module: str | None = None, name: str | None = None) -> dict[str, Any]:
    """`name` is how the module holds the function, as in `graph.invoke`, and not what the function calls itself."""
    try:
        parameters = list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        parameters = []
    module = module_name(module or function.__module__)
    return {"module": module, "name": name or function.__qualname__, "parameters": parameters}


def program() -> dict[str, Any] | None:
    """The running script or module, unless it is an installed one such as a server or a test runner."""
    main = sys.modules.get("__main__")
    file = getattr(main, "__file__", None)
    if not file or not file.endswith(".py") or _INSTALLED.intersection(Path(file).parts[-6:]):
        return None
    # With no `if __name__ == "__main__"`, a test cannot import it without running it.
    facts = {"args": sys.argv[1:], "runs_on_import": not any("__main__" in line for line in linecache.getlines(file))}
    if spec := getattr(main, "__spec__", None):
        return {"module": spec.name.removesuffix(".__main__"), **facts}
    is_near = Path(file).absolute().is_relative_to(Path.cwd())
    return {"script": Path(os.path.relpath(file)).as_posix() if is_near else Path(file).name, **facts}


def require(recording: Recording) -> dict[str, Any]:
    if recording.entry is None:
        raise RecordingError(
            "this recording has no entry point: call the application inside the replay, "
            "or record through headwater.wrap(...) or a function decorated with headwater.run"
        )
    return recording.entry


def call(recording: Recording, function: Callable[..., Any] | None) -> Any:
    entry = require(recording)
    function = function or _registered(entry.get("module"), entry.get("name"))
    result = function(*decode(entry.get("args", [])), **decode(entry.get("kwargs", {})))
    if inspect.isgenerator(result):
        return list(result)
    if not (inspect.iscoroutine(result) or inspect.isasyncgen(result)):
        return result
    work = _listed(result) if inspect.isasyncgen(result) else result
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return work
    return asyncio.run(work)


async def _listed(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def _registered(module: object, name: object) -> Callable[..., Any]:
    for (held_in, held_as), function in list(entry_points.items())[::-1]:
        if held_as == name and module_name(held_in).rpartition(".")[2] == str(module).rpartition(".")[2]:
            return function
    raise RecordingError(
        f"the entry point {name!r} of module {module!r} is not loaded: import the module that wraps it, "
        "or pass the function to resume()"
    )
