"""`headwater`, killed with SIGKILL at one step of a checkpoint.   python -m tests.pipeline.crashing STEP ARGS..."""

import asyncio
import os
import signal
import sys

from headwater_pipeline.cli.main import main
from headwater_pipeline.compiled import use_compiled


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def wedge_faust():
    """In its first life only, the worker never finishes a rebalance."""
    from faust.tables.recovery import Recovery

    from headwater_pipeline.kafka import worker

    if "_HEADWATER_RESTARTS" not in os.environ:
        worker.STUCK_SECONDS = 1
        Recovery.on_recovery_completed = lambda *_: asyncio.Future()


def in_worker(step):
    from headwater_pipeline.kafka.stages.ownership import Owned

    checkpoint, taken = Owned.checkpoint, []

    async def doomed(owned):
        # Not the first ones, which are empty: one of the stage that counts streaks, with new events in it.
        if owned.wiring.stage == "agents" and owned._changed:
            taken.append(owned)
            if len(taken) == 2:
                await crash(owned)
        await checkpoint(owned)

    async def crash(owned):
        wiring = owned.wiring
        write, offset, blob = (
            wiring.checkpoints._write,
            owned.partition.progress.next_offset,
            owned.partition.checkpoint(),
        )
        if step == "before-outputs":
            die()
        await wiring.outputs_delivered()
        if step == "after-outputs":
            die()
        if step == "before-manifest":
            wiring.checkpoints._write = lambda key, value: value and "manifest" not in key and write(key, value)
        if step == "before-deletion":
            wiring.checkpoints._write = lambda key, value: value and write(key, value)
        await wiring.checkpoints.save(offset, blob)
        await wiring.outputs_delivered()
        die()

    Owned.checkpoint = doomed


def in_serve(step):
    from headwater_pipeline.embedded import journal, runtime, spool

    owner, name = {
        "before-rows": (spool.Spool, "_keep"),
        "before-state": (runtime, "write_atomically"),
        "before-discarding": (journal.Journal, "discard_before"),
    }[step]
    accept = runtime.EmbeddedPipeline._accept

    async def arming(self, entry):
        await accept(self, entry)
        setattr(owner, name, lambda *_: die())

    runtime.EmbeddedPipeline._accept = arming


WORKER_STEPS = ("before-outputs", "after-outputs", "before-manifest", "before-deletion", "before-commit")
SERVE_STEPS = ("before-rows", "before-state", "before-discarding")

if __name__ == "__main__":
    use_compiled()
    if sys.argv[1] == "wedged":
        wedge_faust()
    else:
        (in_worker if sys.argv[2] == "worker" else in_serve)(sys.argv[1])
    sys.exit(main(sys.argv[2:]))
