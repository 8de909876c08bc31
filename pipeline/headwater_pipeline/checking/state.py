"""What the webhook has been told, in agent-pulse's state file."""

import os
from pathlib import Path
from typing import Literal

import msgspec

from headwater_schemas.event import DEFAULT_PROJECT
from headwater_schemas.splitting import to_utf8

STATE_FILE = ".agent-pulse-state.json"


class Told(msgspec.Struct, rename="camel", omit_defaults=True):
    first_seen: str
    last_notified: str
    agent: str | None
    capability: str | None
    code: str
    severity: str
    detail: str
    project: str = DEFAULT_PROJECT


class _StateFile(msgspec.Struct):
    version: Literal[1]
    findings: dict[str, Told]


def key_prefix(project: str) -> str:
    """What precedes a finding's key in the file. Keys repeat across projects, which agent-pulse does not have."""
    return "" if project == DEFAULT_PROJECT else f"{project}:"


def load_state(path: Path) -> dict[str, Told]:
    """A missing file is empty. Raises OSError, or ValueError if it is damaged."""
    try:
        return msgspec.json.decode(to_utf8(path.read_bytes()), type=_StateFile).findings
    except FileNotFoundError:
        return {}
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def save_state(path: Path, findings: dict[str, Told]) -> None:
    """Replace the file atomically. Raises OSError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(msgspec.json.format(msgspec.json.encode(_StateFile(1, findings)), indent=2) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
