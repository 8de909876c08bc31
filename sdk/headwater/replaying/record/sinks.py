"""Where a recorder's entries go: into one file, or to the pipeline as events. They are redacted on the way."""

import itertools
import json
import os
from pathlib import Path
from typing import Any

from headwater.core import lifecycle
from headwater.core.position import Position, new_id
from headwater.delivery import client
from headwater.replaying.format.joining import join_entries
from headwater.replaying.format.recordings import VERSION, Recording, is_http
from headwater.replaying.format.redaction import Redactor
from headwater.replaying.format.responses import redact_response

Entry = dict[str, Any]

# The text is ASCII, which escaping can at most double, and an event holds 256 KiB.
PART_LENGTH = 100_000


class Sink:
    def __init__(self, *, failed_only: bool = False) -> None:
        self.failed_only = failed_only
        self.run_id: str | None = None
        self.project: str | None = None
        self.redactor: Redactor | None = None
        self._held: list[Entry] = []
        self._process = os.getpid()
        self._segment, self._sequence = new_id(), itertools.count()

    def add(self, entry: Entry) -> None:
        self._held.append(entry)

    def close(self, failed: bool) -> bool:
        """Whether the recording was kept."""
        held, self._held = self._held, []
        if self.failed_only and not failed:
            return False
        for entry in held:  # A secret may appear before the field that shows it to be one.
            self._redacted(entry)
        self._deliver([self._sealed(entry) for entry in held])
        return True

    def _deliver(self, entries: list[Entry]) -> None:
        raise NotImplementedError

    def _sealed(self, entry: Entry) -> Entry:
        with lifecycle.lock:
            if self._process != os.getpid():  # A forked child goes on with a segment of its own.
                self._process, self._segment, self._sequence = os.getpid(), new_id(), itertools.count()
        stamp = {"version": VERSION, "segment": self._segment, "sequence": next(self._sequence)}
        return {**stamp, "redacted": self.redactor is not None, **self._redacted(entry)}

    def _redacted(self, entry: Entry) -> Entry:
        redactor = self.redactor
        if redactor is None:
            return entry
        if "facts" in entry:
            return {
                **entry,
                "facts": {name: _redact_fact(name, fact, redactor) for name, fact in entry["facts"].items()},
            }
        if "decision" not in entry:
            return entry
        decision = dict(entry["decision"])
        output = decision["output"]
        redactor.redact(decision["input"])
        if decision["via"] == "generator" and all(isinstance(item, str) for item in output):
            decision["output"] = redactor.redact_pieces(output)
        elif output and is_http(decision["via"]):
            decision["output"] = redact_response(output, redactor)
        content = redactor.redact([decision[name] for name in _CONTENT])
        return {**entry, "decision": {**decision, **dict(zip(_CONTENT, content, strict=True))}}


_CONTENT = ("input", "output", "error", "metadata")


def _redact_fact(name: str, fact: Any, redactor: Redactor) -> Any:
    if fact is None or name not in ("entry", "program"):
        return redactor.redact(fact)
    # A value that was passed by position, or after a flag, is as secret as the name of its place says.
    if name == "entry":
        redactor.redact([{key: item} for key, item in zip(fact["parameters"], fact["args"], strict=False)])
    else:
        words = [part for word in fact["args"] for part in word.split("=", 1)]
        redactor.redact([{flag.lstrip("-"): word} for flag, word in itertools.pairwise(words) if flag.startswith("-")])
    return {key: redactor.redact(item) if key in ("args", "kwargs", "result") else item for key, item in fact.items()}


class FileSink(Sink):
    """A path that is a directory, or ends in a slash, gets a file for each run."""

    def __init__(self, path: str | os.PathLike[str], *, failed_only: bool = False) -> None:
        super().__init__(failed_only=failed_only)
        self.path = Path(path).expanduser().absolute()
        self._is_directory = self.path.is_dir() or os.fspath(path).endswith(("/", os.sep))
        self.recording: Recording | None = None

    def _deliver(self, entries: list[Entry]) -> None:
        self.recording = join_entries(self.run_id or "", entries)
        if self._is_directory:
            self.path /= f"{file_stem(self.recording.run_id)}.json"
        self.recording.save(self.path)


def file_stem(run_id: str) -> str:
    return "".join(char if char.isascii() and char.isalnum() else "_" for char in run_id[:64])


class PipelineSink(Sink):
    """Sends each entry as it comes, so that a run which hangs or is killed leaves what it had done."""

    def add(self, entry: Entry) -> None:
        if self.failed_only:
            super().add(entry)
        else:
            self._deliver([self._sealed(entry)])

    def _deliver(self, entries: list[Entry]) -> None:
        labels = {"run_id": self.run_id, **({"project": self.project} if self.project else {})}
        for entry in entries:
            text = json.dumps(entry, separators=(",", ":"))
            starts = range(0, len(text), PART_LENGTH)
            for index, start in enumerate(starts):
                part = {"count": index, "total": len(starts), "detail": text[start : start + PART_LENGTH]}
                client.emit_at(Position(labels), "recording", {"id": f"{entry['segment']}-{entry['sequence']}", **part})
