"""Find a recording: in a file, or in the pipeline by the id of its run or of a finding."""

import contextlib
import http.client
import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from headwater.core.settings import DEFAULT_URL, variable
from headwater.delivery import client
from headwater.replaying.format.errors import RecordingError
from headwater.replaying.format.joining import join_events
from headwater.replaying.format.recordings import Recording

TIMEOUT_SECONDS = 120


class Captured:
    """What `record()` returns."""

    @property
    def source(self) -> Recording | str:
        raise NotImplementedError


Source = str | os.PathLike[str] | Recording | Captured


def load_recording(
    source: Source,
    *,
    partial: bool = False,
    url: str | None = None,
    token: str | None = None,
    project: str | None = None,
) -> Recording:
    """Read a file, or else ask `headwater serve`, which blocks. Runs no code. Raises RecordingError.

    One that is not whole is refused, unless `partial` is set or it is already loaded.
    """
    source = source.source if isinstance(source, Captured) else source
    if isinstance(source, Recording):
        return source
    if isinstance(source, os.PathLike) or _names_a_file(source):
        try:
            recording = Recording.from_bytes(Path(source).expanduser().read_bytes(), os.fspath(source))
        except OSError as error:
            raise RecordingError(f"cannot read the recording {source}: {error.strerror}") from None
    else:
        recording = _from_pipeline(source, url, token, project)
    if recording.gaps and not partial:
        raise RecordingError(
            f"the recording of run {recording.run_id!r} is incomplete: {'; '.join(map(str, recording.gaps))}. "
            "To use what there is, pass partial=True or --partial"
        )
    return recording


def _names_a_file(text: str) -> bool:
    with contextlib.suppress(OSError):
        return text.lower().endswith((".json", ".jsonl")) or text.startswith((".", "/", "~")) or Path(text).is_file()
    return False


def _from_pipeline(id: str, url: str | None, token: str | None, project: str | None) -> Recording:
    destination = client.settings().destination
    kind, address = (destination.kind, destination.address) if destination else (None, "")
    if client.stats()["queued"]:  # It may have been recorded here a moment ago.
        client.flush()
    if url is None and kind == "file":
        if events := _events_in(Path(address), id):
            return join_events(id, events)
        if not variable("url"):
            raise RecordingError(f"{address} has no recording of a run {id!r}")
    url = url or (address if kind == "url" else variable("url")) or DEFAULT_URL
    path = f"/api/recordings/{quote(id, safe='')}?{urlencode({'project': project or ''})}"
    return Recording.from_bytes(_get(url, path, token or variable("read_token")), f"the recording of {id!r}")


def _events_in(path: Path, run_id: str) -> list[dict[str, Any]]:
    events = []
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError):  # Another process may be in the middle of the last line.
                if b'"recording"' in line:
                    events.append(json.loads(line))
    return [event for event in events if event.get("type") == "recording" and event.get("run_id") == run_id]


def _get(url: str, path: str, token: str | None) -> bytes:
    """Redirects are not followed, so the token goes to no other host."""
    place = url.rpartition("@")[2]
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        if token and not (token.isascii() and token.strip().isprintable()):
            raise ValueError("the token must be printable ASCII")
        with contextlib.closing(connect(parts.hostname or "", parts.port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", parts.path.rstrip("/").removesuffix("/v1/events") + path, headers=headers)
            response = connection.getresponse()
            body = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RecordingError(
            f"no such file, and no answer from {place} ({error}). Start `headwater serve`, or set HEADWATER_URL"
        ) from None
    if response.status == 200:
        return body
    try:
        reason = json.loads(body)["error"]
    except (ValueError, KeyError, TypeError):
        reason = f"{place} answered {response.status}"
    raise RecordingError(reason)
