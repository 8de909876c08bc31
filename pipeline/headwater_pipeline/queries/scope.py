"""The project and the time range of a question. A mistyped one is an error, never an empty answer."""

import time

from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.store import Store
from headwater_schemas.durations import parse_duration


def list_projects(store: Store) -> list[str]:
    return [row["project"] for row in store.query("SELECT DISTINCT project FROM projects_stored ORDER BY project")]


def require_project(store: Store, project: str | None) -> None:
    """None means every project. Raises NotFound."""
    if project is not None and project not in (known := list_projects(store)):
        hint = f"known projects: {', '.join(known[:20])}" if known else "no events have arrived yet"
        raise NotFound(f"no project is named {project!r}; {hint}")


def parse_range(text: str | None) -> float | None:
    """A range such as `24h` or `7d`, in seconds. `all` and None give None. Raises BadQuery."""
    if text is None or text.strip().lower() == "all":
        return None
    try:
        seconds = parse_duration(text)
    except ValueError:
        seconds = None
    if not seconds:
        raise BadQuery(f"{text!r:.40} is not a range: use a duration such as 24h or 7d, or all")
    return seconds


def start_of_range(text: str | None) -> float | None:
    """The epoch time at which a range that ends now began. None is all time. Raises BadQuery."""
    seconds = parse_range(text or None)
    return None if seconds is None else max(0.0, time.time() - seconds)
