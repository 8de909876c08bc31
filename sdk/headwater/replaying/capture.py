"""`record`: a recording of one block of code."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from headwater.core.position import current
from headwater.core.safety import harmless
from headwater.replaying import switchboard
from headwater.replaying.format.recordings import Decision, Recording
from headwater.replaying.format.redaction import Rules
from headwater.replaying.format.sources import Captured, load_recording
from headwater.replaying.record.recorder import Recorder
from headwater.replaying.record.sinks import FileSink, PipelineSink

PathLike = str | os.PathLike[str]


class Capture(Captured):
    """A recording in the making. `metadata` can be added to until the block ends."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.metadata = recorder.metadata

    @property
    def run_id(self) -> str:
        return self._recorder.run_id

    @property
    def path(self) -> Path | None:
        return getattr(self._recorder.sink, "path", None)

    @property
    def source(self) -> Recording | str:
        """What `replay` needs, once the block has ended."""
        return getattr(self._recorder.sink, "recording", None) or self.run_id

    @property
    def decisions(self) -> list[Decision]:
        """Once the block has ended. They are fetched if they went to the pipeline."""
        return load_recording(self.source, partial=True).decisions

    def __enter__(self) -> Self:
        self._recorder.join_run(current())
        step_into(self._recorder)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        step_out_of(self._recorder)
        # The application's own error matters more than a file that could not be written.
        (self._recorder.close if error is None else harmless(self._recorder.close))(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def step_into(recorder: Recorder) -> None:
    switchboard.recorders.set((*(switchboard.recorders.get() or ()), recorder))


def step_out_of(recorder: Recorder) -> None:
    switchboard.recorders.set(tuple(each for each in switchboard.recorders.get() or () if each is not recorder) or None)


def new_recorder(path: PathLike | None, failed_only: bool, **options: Any) -> Recorder:
    sink = PipelineSink(failed_only=failed_only) if path is None else FileSink(path, failed_only=failed_only)
    return Recorder(sink, current(), **options)


def record(
    path: PathLike | None = None,
    *,
    metadata: Mapping[str, Any] | None = None,
    redact: bool | Rules = True,
    failed_only: bool = False,
) -> Capture:
    """Record the decisions made inside the `with` block, to a file or else to the pipeline.

    `redact` can be False, or further field names and compiled patterns. The file is written as the block ends, however
    it ends; that raises OSError if it cannot be.
    """
    switchboard.install()
    return Capture(new_recorder(path, failed_only, metadata=metadata, redact=redact))
