"""Where in a run the calling code is."""

import os
from contextvars import ContextVar
from typing import Any

import orjson

from headwater.core.labels import RUN_LABELS
from headwater.core.safety import warn
from headwater.core.settings import variable

CONTEXT_VERSION = 1
_LABELS = ("run_id", "parent_id", "agent", "project", "task_type", "version")


def new_id(size: int = 8) -> str:
    return os.urandom(size).hex()


class Position:
    """The run, agent and span that events are attributed to.

    `labels` holds the fields that each event here gets: `run_id`, `project`, `task_type`, `version`, `agent`,
    and `parent_id`, which is this span's own id. `run_labels` holds those of RUN_LABELS. All positions in a run
    share that dictionary, so a label that is learned late reaches the spans that are open.
    """

    recorded = False  # On a run: whether other processes that work in it are to record their share.
    unmet_requests: tuple[tuple["Position", dict[str, Any]], ...] = ()  # On a run: see `unknown_tools`.

    def __init__(
        self, labels: dict[str, Any], parent: "Position | None" = None, run_labels: dict[str, str] | None = None
    ) -> None:
        self.labels = labels
        self.run_labels: dict[str, str] = run_labels if run_labels is not None else parent.run_labels if parent else {}
        self.parent = parent
        self.closed = False

    @property
    def run_id(self) -> str | None:
        return self.labels.get("run_id")

    @property
    def agent(self) -> str | None:
        return self.labels.get("agent")

    @property
    def span_id(self) -> str | None:
        return self.labels.get("parent_id")

    def learn(self, labels: dict[str, str]) -> None:
        """Give this position's run the labels that it lacks."""
        if self.run_id:
            self.run_labels.update(labels | self.run_labels)

    def lineage(self) -> list["Position"]:
        """This position, then each one around it in this process."""
        chain = [self]
        while (parent := chain[-1].parent) is not None:
            chain.append(parent)
        return chain


NOWHERE = Position({})


def position_to_text(position: Position) -> str:
    # Hexadecimal is safe in a header, an environment variable and a command line alike.
    recorded = {"recorded": True} if position.lineage()[-1].recorded else {}
    return orjson.dumps({"v": CONTEXT_VERSION, **position.labels, **position.run_labels, **recorded}).hex()


def position_from_text(text: str | None) -> Position:
    if not text:
        return NOWHERE
    try:
        labels = orjson.loads(bytes.fromhex(text))
        if labels["v"] == CONTEXT_VERSION:
            position = Position(_texts(labels, _LABELS), run_labels=_texts(labels, RUN_LABELS))
            position.recorded = labels.get("recorded") is True
            return position
    except (ValueError, TypeError, KeyError):
        pass
    warn("context", "ignored a context that did not come from headwater.context() of this or an earlier release")
    return NOWHERE


def _texts(labels: dict[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    return {name: labels[name] for name in names if isinstance(labels.get(name), str)}


_OF_PROCESS = position_from_text(variable("context"))

active: ContextVar[Position | None] = ContextVar("headwater_active", default=None)
# Where a thread was started. It holds only while that run lasts, since the thread may go on to serve others.
inherited: ContextVar[Position | None] = ContextVar("headwater_inherited", default=None)


def current() -> Position:
    """The innermost open span of this thread or task, else what HEADWATER_CONTEXT names, else NOWHERE."""
    position = active.get()
    if position is not None:
        return position
    position = inherited.get()
    return _OF_PROCESS if position is None or position.lineage()[-1].closed else position


def activate(position: Position | None) -> Position | None:
    """Make a position current, and return the value to pass here again to undo that.

    Unlike a context variable's token, that value also works from another task, as callbacks and finalizers need.
    """
    previous = active.get()
    active.set(position)
    return previous
