"""Record runs that no `record()` surrounds: by `HEADWATER_RECORD`, or because another process records the run."""

import functools
import sys
import weakref

from headwater.core import lifecycle
from headwater.core.position import Position, new_id
from headwater.core.record_policy import Policy, parse_policy
from headwater.core.safety import warn
from headwater.core.settings import variable
from headwater.replaying.record.recorder import Recorder
from headwater.replaying.record.sinks import PipelineSink
from headwater.tracing.outcomes import outcome
from headwater.tracing.spans import Run

_by_root: weakref.WeakKeyDictionary[Position, Recorder | None] = weakref.WeakKeyDictionary()


@functools.cache
def _policy() -> Policy:
    try:
        return parse_policy(variable("record") or "off")
    except ValueError as error:
        warn("record", f"nothing is recorded: {error}")
        return Policy(0)


def recorders_at(position: Position, explicit: list[Recorder]) -> list[Recorder]:
    """One for this run and one for each run around it, leaving out those that `explicit` sends already."""
    if any(each.goes_to_pipeline for each in explicit):
        return []
    found = []
    with lifecycle.lock:
        if position.run_id is None:
            found.append(_recorder_of_program())
        while position.run_id is not None:
            root = position.lineage()[-1]
            if root not in _by_root:
                _by_root[root] = _begin(root, position.run_id)
            found.append(_by_root[root])
            if not isinstance(root, Run):
                break
            position = root.outer
    return [each for each in found if each and not each.closed]


def _begin(root: Position, run_id: str) -> Recorder | None:
    policy = _policy()
    if not isinstance(root, Run):
        # The run is another process's, and only that one will learn whether it failed.
        is_wanted = root.recorded or (policy.chooses(run_id) and not policy.failed_only)
        return Recorder(PipelineSink(), root, is_guest=True) if is_wanted else None
    if not policy.chooses(run_id):
        return None
    recorder = Recorder(PipelineSink(failed_only=policy.failed_only), root)

    def finish(run: Run) -> None:
        status = run.fields.get("status") or outcome(run.error).get("status")
        recorder.close(run.error, failed=status != "ok")

    root.on_close.append(finish)
    return recorder


@functools.cache
def _recorder_of_program() -> Recorder | None:
    """Calls outside any run make up one run, which ends with the process."""
    policy, run_id = _policy(), new_id(16)
    if not policy.chooses(run_id):
        return None
    recorder = Recorder(PipelineSink(failed_only=policy.failed_only), run_id=run_id)
    lifecycle.at_exit(lambda: recorder.close(getattr(sys, "last_value", None)))
    return recorder


lifecycle.after_fork(_recorder_of_program.cache_clear)
