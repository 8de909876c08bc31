"""The OpenAI Agents SDK's shell, local shell, computer, patch and custom tools, which its runner calls directly."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from headwater.core.safety import report_failure
from headwater.integrations.frameworks.common.patching import (
    Begin,
    Watch,
    find_class,
    is_a,
    is_watched,
    watch_methods,
    watched,
)
from headwater.integrations.frameworks.common.tools import FrameworkTool
from headwater.tracing import interception

_PACKAGE = "agents"
_ORIGINAL = "_headwater_original"
_COMPUTER = "computer"  # As the API and traces have it. The tool's own `name` is that of the preview.
_EDITS = ("create_file", "update_file", "delete_file")


def _fields(value: Any, names: str = "") -> dict[str, Any]:
    """Those that are set. A request is a mapping, a dataclass or a pydantic model, by where the runner got it."""
    if names:
        value = {name: getattr(value, name, None) for name in names.split()}
    elif hasattr(value, "model_dump"):
        value = value.model_dump(exclude_none=True)
    items = value if isinstance(value, Mapping) else vars(value)
    return {name: item for name, item in items.items() if item is not None}


def _command(request: Any) -> dict[str, Any]:
    return _fields(request.data["action"] if isinstance(request.data, Mapping) else request.data.action)


def _refusal(name: str) -> Watch:
    return Watch(instead=lambda: interception.announce_unwatched_tool(name))


def _or_refusal(name: str, begin: Callable[[], Watch | None]) -> Watch | None:
    """When a hook fails the call goes ahead, which in a replay it must not."""
    try:
        return begin()
    except Exception as error:
        report_failure("watching an OpenAI Agents tool", error)
        return _refusal(name)


def _execution(name: str, arguments: dict[str, Any], function: object = None) -> Watch:
    call = FrameworkTool(name, arguments)
    call.aliases = {name, getattr(function, "__name__", name)}  # Here a helper called `run` is not the tool's body.

    def ended(result: Any, error: BaseException | None) -> None:
        # A command's exit code is its answer, as grep's 1 is, so that is no failure of the tool.
        if is_a(result, "ShellResult") and any(getattr(each, "status", None) == "timeout" for each in result.output):
            call.reports_failure("ToolTimeoutError")
        elif (result.get("status") if isinstance(result, dict) else getattr(result, "status", None)) == "failed":
            call.reports_failure("ToolError")
        call.finish(result, error)

    return call.execution(ended)


def _handler(name: str, function: Any, arguments: Callable[..., dict[str, Any]]) -> Any:
    """`arguments` picks what the model asked for, without the call's id and the application's context."""
    if function is None:  # The provider runs it.
        return None

    async def body(*args: Any) -> Any:
        result = function(*args)
        return await result if inspect.isawaitable(result) else result

    return watched(body, lambda *args: _or_refusal(name, lambda: _execution(name, arguments(*args), function)))


def _executor(name: str, executor: Any) -> Any:
    return _handler(name, executor, _command)


def _invoker(name: str, invoker: Any) -> Any:
    return _handler(name, invoker, lambda _context, text: {"input": text})


class _Editor:
    def __init__(self, name: str, editor: Any) -> None:
        self._name, self._editor = name, editor

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(self._editor, attribute)
        if attribute not in _EDITS:
            return found
        return _handler(self._name, found, lambda operation: _fields(operation, "type path diff move_to"))


@dataclass(frozen=True)
class _Kind:
    action: str  # The class whose `execute` runs one call.
    holder: str  # The call's field that has the tool.
    code: str  # The tool's field that has the application's code.
    watch: Callable[[str, Any], Any]


_KINDS = {
    "ShellTool": _Kind("ShellAction", "shell_tool", "executor", _executor),
    "LocalShellTool": _Kind("LocalShellAction", "local_shell_tool", "executor", _executor),
    "ApplyPatchTool": _Kind("ApplyPatchAction", "apply_patch_tool", "editor", _Editor),
    "CustomTool": _Kind("CustomToolAction", "custom_tool", "on_invoke_tool", _invoker),
}
# For each class of tool, the runner's class and method that must be watched.
_seams: dict[str, tuple[type | None, str]] = {}


def hook() -> None:
    for tool, kind in _KINDS.items():
        _watch(tool, kind.action, "execute", functools.partial(_begin_action, kind))
    _watch("ComputerTool", "ComputerAction", "_execute_action_and_capture", _begin_computer)


def _watch(tool: str, action: str, method: str, begin: Begin) -> None:
    _seams[tool] = (owner := find_class(_PACKAGE, action), method)
    watch_methods(owner, method, begin, optional=find_class(_PACKAGE, tool) is None)


def announce_unwatched(tools: Iterable[Any]) -> None:
    """Name each tool whose calls this release of the framework would run unseen."""
    if unwatched := [tool for tool, seam in _seams.items() if not is_watched(*seam)]:
        for tool in (each for each in tools if is_a(each, *unwatched)):
            interception.announce_unwatched_tool(_COMPUTER if is_a(tool, "ComputerTool") else tool.name)


def _begin_action(kind: _Kind, /, *_: Any, **options: Any) -> Watch | None:
    tool = getattr(options.get("call"), kind.holder, None)
    return _or_refusal(getattr(tool, "name", kind.holder), lambda: _with_watched_tool(kind, **options))


def _with_watched_tool(kind: _Kind, *, call: Any, agent: Any, hooks: Any, **_: Any) -> Watch:
    """The runner gets a copy: runs share the tool, and it checks that one which was approved has not changed."""
    tool = getattr(call, kind.holder)
    code = kind.watch(tool.name, getattr(tool, kind.code))
    watching, call = copy.copy(tool), copy.copy(call)
    vars(watching).update({kind.code: code, _ORIGINAL: tool})
    if getattr(watching, kind.code) is not code:
        raise TypeError(f"{type(tool).__name__}.{kind.code} cannot be replaced")
    setattr(call, kind.holder, watching)
    for each in (hooks, agent.hooks):
        watch_methods(type(each), "on_tool_start on_tool_end", _with_original_tool, optional=True)
    return Watch(kwargs={"call": call})


def _with_original_tool(*args: Any, **_: Any) -> Watch:
    """The application's hooks may know their tools by identity."""
    return Watch(args=tuple(vars(each).get(_ORIGINAL, each) if is_a(each, *_KINDS) else each for each in args))


def _begin_computer(*args: Any, **kwargs: Any) -> Watch | None:
    """A batch of actions, with the screenshot after it."""

    def begin() -> Watch:
        request = kwargs.get("tool_call") or args[2]
        actions = request.actions or filter(None, [request.action])
        return _execution(_COMPUTER, {"actions": [_fields(each) for each in actions]})

    return _or_refusal(_COMPUTER, begin)
