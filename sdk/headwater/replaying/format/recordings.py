"""A recording, and the one JSON file that holds it."""

import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from headwater.core.position import new_id
from headwater.replaying.format.errors import RecordingError

FORMAT = "headwater-recording"
VERSION = 1


@dataclass
class Decision:
    """One call of a model or a tool. `input`, `output` and `error` are JSON, as `values.encode` makes it."""

    number: int
    kind: str  # `model` or `tool`.
    name: str
    # How it was called: a model API (`chat`, `responses`, `anthropic`), `function`, `generator` or `block`.
    via: str
    agent: str | None = None
    parent: int | None = None  # The decision that this one was made inside.
    process: int = 1
    started_ms: float = 0
    duration_ms: float = 0
    attempts: int = 1
    # `done`; `closed` if the caller stopped reading; `cancelled`; `unfinished` if the recording ended first.
    ending: str = "done"
    metadata: dict[str, Any] = field(default_factory=dict)
    input: Any = None
    output: Any = None
    item_ms: list[float] = field(default_factory=list)  # When a generator yielded each item of its output.
    error: dict[str, Any] | None = None

    @property
    def is_http(self) -> bool:
        return is_http(self.via)

    def __str__(self) -> str:
        return f"decision {self.number} ({describe_call(self.kind, self.name, self.agent)})"


def is_http(via: str) -> bool:
    return via not in ("function", "generator", "block")


def describe_call(kind: str, name: str, agent: str | None) -> str:
    return f"{kind} {name!r}" + (f" of agent {agent!r}" if agent else "")


@dataclass
class Handoff:
    agent: str | None
    to_agent: str
    after: int  # How many decisions had started.


@dataclass
class Recording:
    run_id: str
    recorded_at: str = ""
    redacted: bool = True
    hooks_version: int = 1
    # Why it is not whole, if it is not.
    gaps: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    program: dict[str, Any] | None = None  # The script or module that ran, and its arguments.
    entry: dict[str, Any] | None = None  # The function that was called, its arguments, and its result.
    error: dict[str, Any] | None = None
    decisions: list[Decision] = field(default_factory=list)
    handoffs: list[Handoff] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        lists = {name: [vars(each) for each in getattr(self, name)] for name in ("decisions", "handoffs")}
        return {"format": FORMAT, "version": VERSION, **vars(self), **lists}

    def to_bytes(self) -> bytes:
        # A lone surrogate becomes its JSON escape.
        return json.dumps(self.to_dict(), indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace the file in one step. Raises OSError."""
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{new_id()}.tmp")
        try:
            draft.write_bytes(self.to_bytes())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> Self:
        """Raises RecordingError, which names `source`."""
        if not data.strip():
            raise RecordingError(f"{source} is empty")
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise RecordingError(f"{source} is truncated, or is not a recording: {error}") from None
        return cls.from_dict(document, source)

    @classmethod
    def from_dict(cls, document: Any, source: str) -> Self:
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise RecordingError(f"{source} is not a Headwater recording")
        check_version(document.get("version"), source)
        try:
            decisions = [_build(Decision, each) for each in document["decisions"]]
            handoffs = [_build(Handoff, each) for each in document.get("handoffs", [])]
            recording: Self = _build(cls, {**document, "decisions": decisions, "handoffs": handoffs})
            for number, decision in enumerate(decisions, 1):
                _check(decision, number)
        except (KeyError, TypeError, ValueError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise RecordingError(f"{source} is damaged: {reason}") from None
        return recording


def check_version(version: object, source: str) -> None:
    if type(version) is not int or version < 1:
        raise RecordingError(f"{source} has no valid format version")
    if version > VERSION:
        raise RecordingError(
            f"{source} has format version {version}, which is newer than the {VERSION} that this release reads: "
            "upgrade Headwater"
        )


def _build(kind: Any, fields: Any) -> Any:
    """Unknown fields are left out, so that a later release can add some."""
    if not isinstance(fields, dict):
        raise TypeError(f"a {kind.__name__.lower()} is not an object")
    known = [each for each in dataclasses.fields(kind) if each.name in fields]
    for each in known:
        if each.type is not Any and not isinstance(fields[each.name], _runtime_types(each.type)):
            raise TypeError(f"{each.name!r} of a {kind.__name__.lower()} has the wrong type")
    return kind(**{each.name: fields[each.name] for each in known})


def _runtime_types(annotation: Any) -> tuple[type, ...]:
    if origin := getattr(annotation, "__origin__", None):
        return (origin,)
    if choices := getattr(annotation, "__args__", None):
        return tuple(kind for choice in choices for kind in _runtime_types(choice))
    return (int, float) if annotation is float else (annotation,)


def _check(decision: Decision, number: int) -> None:
    if decision.number != number:
        raise ValueError(f"decision {number} is missing or out of place")
    if decision.parent is not None and not 0 < decision.parent < number:
        raise ValueError(f"the parent of decision {number} does not come before it")
    if decision.via == "generator" and not isinstance(decision.output, list):
        raise ValueError(f"decision {number} has no list of items")
    if decision.is_http and not (isinstance(decision.input, dict) and isinstance(decision.output, dict | None)):
        raise ValueError(f"decision {number} has no request and response")
