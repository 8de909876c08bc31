"""What the SDK was told, by `init` or by the environment."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headwater.core.labels import labels_of_process
from headwater.core.safety import warn

DEFAULT_URL = "http://127.0.0.1:8470"
DESTINATIONS = ("kafka", "url", "file")
LABELS = ("project", "task_type", "version", "service", "environment", "session_id", "user_id", "tenant")
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off", "none", "")


@dataclass(frozen=True)
class Destination:
    kind: str
    address: str = field(repr=False)
    token: str | None = field(default=None, repr=False)
    kafka_config: Mapping[str, Any] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Settings:
    destination: Destination | None
    agent: str | None
    labels: dict[str, str]  # Those of LABELS that are known.
    content: bool
    max_queue_events: int
    max_queue_bytes: int
    exit_timeout: float
    user_id_key: str | None = field(default=None, repr=False)  # What user ids are hashed with, if they are.


def variable(name: str) -> str | None:
    return os.environ.get(f"HEADWATER_{name.upper()}", "").strip() or None


def load_settings(given: Mapping[str, Any]) -> Settings:
    """Fill what `given` leaves out from `HEADWATER_*` variables. A bad number is logged and its default used."""

    def option(name: str) -> Any:
        return variable(name) if given.get(name) is None else given[name]

    def amount(name: str, default: float) -> float:
        value = option(name)
        try:
            if value is None or 0 <= float(value) < math.inf:
                return default if value is None else float(value)
        except (TypeError, ValueError):
            pass
        warn(name, f"{name} must be a number of at least 0, not {value!r}; using {default}")
        return default

    chosen = _first_destination(given.get) or _first_destination(variable)
    key = str(option("hash_user_ids"))
    return Settings(
        destination=Destination(*chosen, given.get("token") or variable("write_token"), given.get("kafka_config"))
        if chosen
        else None,
        agent=option("agent"),
        labels=labels_of_process() | {name: str(value) for name in LABELS if (value := option(name))},
        content=str(option("content")).lower() in _YES,
        max_queue_events=int(amount("max_queue_events", 200_000)),
        max_queue_bytes=int(amount("max_queue_bytes", 32 * 2**20)),
        exit_timeout=amount("exit_timeout", 3),
        user_id_key=None if key.lower() in _NO else "" if key.lower() in _YES else key,
    )


def _first_destination(look_up: Callable[[str], Any]) -> tuple[str, str] | None:
    for kind in DESTINATIONS:
        if address := look_up(kind):
            if kind == "file":  # A relative path must not follow the host's later changes of directory.
                with contextlib.suppress(OSError, RuntimeError):
                    address = Path(address).expanduser().absolute()
            return kind, str(address)
    return None


@functools.cache
def program_name() -> str:
    """The agent of events that name none: the running script, module or command."""
    script = Path(sys.argv[0] if sys.argv else "")
    name = script.parent.name if script.stem == "__main__" else script.stem
    return name if name and not name.startswith("-") else "python"
