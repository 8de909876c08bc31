"""Read LangGraph's tasks: where each one sends the work, and what it adds to the state."""

import contextlib
import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from headwater.core.safety import harmless
from headwater.integrations.frameworks.common.patching import is_a
from headwater.integrations.frameworks.common.turns import Sender

START = "__start__"
_SENDS = "__pregel_tasks"
_SENT = "__pregel_push"
_EDGE, _JOIN = "branch:to:", "join:"
_OUT_OF_STEPS = "Sorry, need more steps to process this request."
_REFUSALS = frozenset({"n", "no", "cancel", "deny", "denied", "reject", "rejected"})
_DECISION_KEYS = ("decisions", "decision", "type", "action", "approve", "approved")


def destinations(task: Any) -> list[tuple[int, str]]:
    """Each of a task's writes that leads to a node: its place among them, and the node."""
    return [
        (index, value.node if channel == _SENDS else channel.rpartition(":")[2])
        for index, (channel, value) in enumerate(list(task.writes))
        if channel == _SENDS or channel.startswith((_EDGE, _JOIN))
    ]


@harmless
def redirect(task: Any, index: int, node: str) -> None:
    channel, value = task.writes[index]
    if channel == _SENDS and value.node != node:
        send = copy.copy(value)
        send.node = node
        task.writes[index] = (channel, send)
    elif channel != _SENDS and channel.rpartition(":")[2] != node:
        task.writes[index] = (_EDGE + node, None)


class _Letter(NamedTuple):
    step: int
    is_send: bool
    input_id: int | None
    senders: list[Sender]


class Inbox:
    """For each node, the agents whose work is on its way there."""

    def __init__(self) -> None:
        self._letters: dict[str, list[_Letter]] = {}

    def post(self, task: Any, senders: list[Sender]) -> None:
        for index, node in destinations(task):
            channel, value = task.writes[index]
            input_id = id(value.arg) if channel == _SENDS else None
            self._letters.setdefault(node, []).append(_Letter(_step(task), channel == _SENDS, input_id, senders))

    def put_back(self, task: Any, senders: list[Sender]) -> None:
        """For a task that will be run again."""
        self._letters.setdefault(task.name, []).append(_Letter(_step(task) - 1, _SENT in task.triggers, None, senders))

    def take(self, task: Any) -> list[Sender] | None:
        """None if no edge is known to have led here."""
        letters, is_send = self._letters.get(task.name, []), _SENT in task.triggers
        step = _step(task)
        due = [each for each in list(letters) if each.step < step and each.is_send == is_send]
        if is_send:
            due = ([each for each in due if each.input_id == id(task.input)] or due)[:1]
        for letter in due:
            with contextlib.suppress(ValueError):  # A parallel task may have taken its twin.
                letters.remove(letter)
        return [sender for letter in due for sender in letter.senders] if due else None


def _step(task: Any) -> int:
    return int(task.config["metadata"]["langgraph_step"])


def _messages(state: Any) -> list[Any]:
    if not isinstance(state, list):
        state = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    return state if isinstance(state, list) else []


def awaits_tool_results(state: Any) -> bool:
    return any(getattr(message, "tool_calls", None) for message in _messages(state)[-1:])


def news(task: Any) -> list[Any]:
    """What a task wrote, without the messages that it was given and the ids that differ each time."""
    known = {getattr(message, "id", None) for message in _messages(task.input)} - {None}

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(each) for each in value if not (is_a(each, "BaseMessage") and each.id in known)]
        if is_a(value, "BaseMessage"):
            return [value.text, *([call["name"], call["args"]] for call in getattr(value, "tool_calls", ()))]
        return plain(value.arg) if is_a(value, "Send") else value

    written = [value for channel, value in list(task.writes) if not channel.startswith((_EDGE, _JOIN))]
    return [plain(value) for value in written if not _is_tool_call_send(value)]


def _is_tool_call_send(value: Any) -> bool:
    """The prebuilt agents send each tool call, with its id, to their tool node."""
    return is_a(value, "Send") and value.node == "tools"


def limit_reached(task: Any) -> str | None:
    """The prebuilt agents can stop at a limit with an apology, and no exception."""
    for channel, value in list(task.writes):
        if channel == "jump_to" and value == "end" and "CallLimitMiddleware" in task.name:
            return "call_limit"
        if channel == "messages" and any(getattr(each, "content", "") == _OUT_OF_STEPS for each in _messages(value)):
            return "recursion_limit"
    return None


def is_refusal(answer: Any) -> bool:
    """Whether the value that resumes a graph says no, in one of the usual ways."""
    if isinstance(answer, Mapping):
        return any(is_refusal(answer[key]) for key in _DECISION_KEYS if key in answer)
    if isinstance(answer, list):
        return any(map(is_refusal, answer))
    return answer is False or (isinstance(answer, str) and answer.strip().lower() in _REFUSALS)
