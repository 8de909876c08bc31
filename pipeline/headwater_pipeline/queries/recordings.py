"""Recordings, joined from the `recording` events that are stored with each run."""

import json
import shlex
from dataclasses import dataclass

from headwater.replaying.format.errors import RecordingError
from headwater.replaying.format.joining import join_events
from headwater.replaying.format.recordings import Decision, Recording
from headwater.replaying.format.summaries import outcome_of, outline
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_pipeline.queries.findings import get_finding
from headwater_pipeline.queries.scope import list_projects
from headwater_pipeline.store import Store

MAX_BYTES = 256 * 2**20
MAX_LISTED = 200
MAX_SHOWN_LENGTH = 4000

_OF_RUN = "FROM events WHERE project IN {projects:Array(String)} AND run_id = {run_id:String} AND type = 'recording'"
_HOW_TO_RECORD = "Recording is off by default: turn it on with `headwater run --record`"


@dataclass(frozen=True)
class DecisionLine:
    decision: Decision
    outline: str
    failed: bool
    input: str
    output: str


@dataclass(frozen=True)
class RecordingView:
    """A recording as a page shows it. If it cannot be read, `gaps` says why."""

    run_id: str
    count: int
    lines: list[DecisionLine]
    gaps: list[str]
    # Where the last decision that failed is among them all, from 0.
    last_failed: int | None = None

    def command(self, project: str, url: str) -> str:
        """Safe to paste into a shell."""
        place = [f"--project={project}"] if project.startswith("-") else ["--project", project]
        options = [*place, "--url", url] + ["--partial"] * bool(self.gaps)
        arguments = [*options, "--", self.run_id] if self.run_id.startswith("-") else [self.run_id, *options]
        return shlex.join(["headwater", "replay", "test", *arguments])


def find_recording(store: Store, id: str, project: str | None = None) -> Recording:
    """That of the run with this id, else of a run that the finding with this id names. Raises NotFound, BadQuery."""
    if recording := run_recording(store, id, project):
        return recording
    try:
        finding = get_finding(store, id)
    except NotFound:
        raise NotFound(f"no recorded run and no finding has the id {id!r:.300}. {_HOW_TO_RECORD}") from None
    run_ids = [finding.run_id] if finding.run_id else finding.data.get("example_runs") or []
    for run_id in run_ids:
        if recording := run_recording(store, str(run_id), finding.project):
            return recording
    if not run_ids:
        raise NotFound(f"finding {id} ({finding.code}) is not about a run, so there is nothing to replay")
    raise NotFound(f"no run of finding {id} was recorded. {_HOW_TO_RECORD}")


def run_recording(store: Store, run_id: str, project: str | None = None) -> Recording | None:
    """Raises BadQuery if it is too large or cannot be read, or if several projects have one."""
    params = {"run_id": run_id, "projects": [project] if project else list_projects(store)}
    sizes = store.query(f"SELECT project, sum(length(detail)) AS size {_OF_RUN} GROUP BY project", params)
    if not sizes:
        return None
    if len(sizes) > 1:
        holders = ", ".join(sorted(row["project"] for row in sizes))
        raise BadQuery(f"several projects have a run {run_id!r:.300}: name one of {holders}")
    if int(sizes[0]["size"]) > MAX_BYTES:
        raise BadQuery(f"the recording of run {run_id!r:.300} is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        return join_events(run_id, store.query(f"SELECT id, count, total, detail {_OF_RUN}", params))
    except RecordingError as error:
        raise BadQuery(str(error)) from None


def view_recording(store: Store, run_id: str, project: str | None, offset: int = 0) -> RecordingView | None:
    """None if the run was not recorded. A bad recording raises nothing, so that the run's page still opens."""
    try:
        recording = run_recording(store, run_id, project)
    except BadQuery as error:
        return RecordingView(run_id, 0, [], [str(error)])
    if recording is None:
        return None
    lines = [_line(each) for each in recording.decisions[offset : offset + MAX_LISTED]]
    failed = [index for index, each in enumerate(recording.decisions) if "error" in outcome_of(each)]
    return RecordingView(run_id, len(recording.decisions), lines, recording.gaps, max(failed, default=None))


def _line(decision: Decision) -> DecisionLine:
    outcome = outcome_of(decision)
    return DecisionLine(
        decision, _valid(outline(decision)), "error" in outcome, _shown(decision.input), _shown(outcome)
    )


def _shown(data: object) -> str:
    """Both ends, since a prompt has its instructions first and its news last."""
    text, half = _valid(json.dumps(data, indent=1, ensure_ascii=False)), MAX_SHOWN_LENGTH // 2
    return text if len(text) <= MAX_SHOWN_LENGTH else f"{text[:half]}\n…\n{text[-half:]}"


def _valid(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
