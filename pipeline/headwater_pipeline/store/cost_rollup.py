"""Keep the cost rollup equal to the events. Inserts do nothing for it: it catches up in bulk, and before each read.

ClickHouse numbers each insert, so the events that are new are known however late they arrive. They pass through
`cost_sources`, `cost_calls` and `cost_sums`, and the progress is saved last. An update that is cut short, or that two
servers make at once, only writes the same rows again.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import msgspec

from headwater_pipeline.store import cost_statements as sql
from headwater_pipeline.store.store import Store, StoreError

log = logging.getLogger(__name__)

CHECK_SECONDS = 60.0
# An update has a fixed cost, so fewer events than this are left for the next reader.
WORTH_AN_UPDATE = 50_000
# With more than this to catch up on, a reader is quicker to add up the events themselves.
TOO_MANY_FOR_A_READER = 1_000_000
_READER_WAIT_SECONDS = 5.0
# These bound a statement's memory.
_ROWS_A_STATEMENT = 250_000
_STEPS_A_STATEMENT = 100
_TABLES = ("cost_sums", "cost_calls", "cost_sources")

_Statement = tuple[str, dict[str, int]]

_turn = threading.Lock()
# A deletion is waiting for its turn, and would undo the update that has it.
_give_way = threading.Event()


class Progress(msgspec.Struct):
    """The state of `events_stored` that the rollup is equal to."""

    # The last insert of each day of arrival.
    blocks: dict[str, int] = {}
    # The number of the last deletion, or other mutation.
    mutation: int = 0
    # When the oldest event arrived, in microseconds. Retention moves it.
    oldest: int = 0


@dataclass
class _Backlog:
    generation: int
    revision: int
    # None if the rollup must start again.
    done: Progress | None
    wanted: Progress

    def done_blocks(self) -> dict[str, int]:
        return self.done.blocks if self.done else {}

    def blocks(self) -> dict[str, int]:
        """For each day that has new events, the last block that is done."""
        done = self.done_blocks()
        return {day: done.get(day, -1) for day, last in self.wanted.blocks.items() if last > done.get(day, -1)}

    def events(self) -> list[str]:
        return [sql.events_of(day, after, self.wanted.blocks[day]) for day, after in self.blocks().items()]

    def count(self, store: Store) -> int:
        return sum(store.query(f"SELECT count() AS n FROM {events}")[0]["n"] for events in self.events())

    def has_expired(self) -> bool:
        return self.done is not None and 0 < self.done.oldest < self.wanted.oldest


@contextmanager
def up_to_date(store: Store) -> Iterator[bool]:
    """Whether the rollup now has every stored event. If so, it may be read until the block ends."""
    if not _turn.acquire(timeout=_READER_WAIT_SECONDS):
        yield False
        return
    try:
        is_ready = _catch_up_for_reader(store)
        if is_ready:
            yield True
    finally:
        _turn.release()
    if not is_ready:
        yield False


def update(store: Store, at_least: int = 0, stop: threading.Event | None = None) -> None:
    """Catch up, unless nothing has gone and fewer than `at_least` events are new. Raises StoreError."""
    with _turn:
        backlog = _backlog(store)
        if backlog.done is None or backlog.has_expired() or backlog.count(store) >= at_least:
            _apply(store, backlog, stop)


@contextmanager
def kept_up(store: Store) -> Iterator[None]:
    """Update the rollup in a thread until the block ends. That also fills it after an upgrade or a deletion."""
    stop = threading.Event()
    thread = threading.Thread(target=_keep_up, args=(store, stop), name="cost-rollup")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _keep_up(store: Store, stop: threading.Event) -> None:
    while not stop.wait(CHECK_SECONDS):
        try:
            update(store, WORTH_AN_UPDATE, stop)
        except StoreError as error:
            # The writers report a store that is away.
            if not error.unreachable:
                log.warning("Cannot update the cost rollup, and will try again: %.300s", error)


def discard(store: Store) -> None:
    """Empty the rollup, after events were deleted. It is made again from those that are left."""
    _give_way.set()
    with _turn:
        _give_way.clear()
        _empty(store, _saved(store)[1])


def _catch_up_for_reader(store: Store) -> bool:
    try:
        backlog = _backlog(store)
        return backlog.count(store) <= TOO_MANY_FOR_A_READER and _apply(store, backlog)
    except StoreError as error:
        if error.unreachable:
            raise
        log.warning("Cannot update the cost rollup, so cost is read from the events: %.300s", error)
        return False


def _backlog(store: Store) -> _Backlog:
    generation, revision, done = _saved(store)
    wanted, firsts = _state_of_events(store)
    if done and (wanted.mutation > done.mutation or not _has_only_aged(done, wanted, firsts)):
        done = None
    return _Backlog(generation, revision, done, wanted)


def _state_of_events(store: Store) -> tuple[Progress, dict[str, int]]:
    """With the first block of each day. It reads the parts' names, since `system.parts` needs a right of its own."""
    parts = store.query(
        "SELECT _part AS name, (SELECT toUnixTimestamp64Micro(min(arrived)) FROM events_stored) AS oldest "
        "FROM events_stored WHERE _part_offset = 0 SETTINGS apply_deleted_mask = 0"
    )
    state = Progress(oldest=parts[0]["oldest"] if parts else 0)
    firsts: dict[str, int] = {}
    for part in parts:
        day, first, last, _level, *mutation = part["name"].split("_")
        firsts[day] = min(int(first), firsts.get(day, int(first)))
        state.blocks[day] = max(int(last), state.blocks.get(day, 0))
        state.mutation = max([state.mutation, *map(int, mutation)])
    return state, firsts


def _has_only_aged(done: Progress, now: Progress, firsts: dict[str, int]) -> bool:
    """Retention takes the oldest events. If any others have gone, there is no telling which."""
    kept = {day: last for day, last in done.blocks.items() if day >= min(firsts, default=day)}
    is_whole = all(day in firsts and firsts[day] <= last <= now.blocks[day] for day, last in kept.items())
    return is_whole and bool(kept or not done.blocks)


def _apply(store: Store, backlog: _Backlog, stop: threading.Event | None = None) -> bool:
    """Whether it finished. It goes a day at a time, so that a long one that is cut short need not start again."""
    wanted = backlog.wanted
    if backlog.done is None:
        backlog.done = Progress(mutation=wanted.mutation)
        backlog.generation = backlog.revision = _revision_after(store, _empty(store, backlog.revision))
        _save(store, backlog.generation, backlog.revision, backlog.done)
    while backlog.blocks() or backlog.has_expired():
        next_day = {day: wanted.blocks[day] for day in sorted(backlog.blocks())[:1]}
        kept = {day: last for day, last in backlog.done.blocks.items() if day in wanted.blocks}
        piece = replace(backlog, wanted=Progress(kept | next_day, wanted.mutation, wanted.oldest))
        for statement, params in _statements(store, piece):
            if _give_way.is_set() or (stop and stop.is_set()):
                return False
            store.command(statement, params)
        if _saved(store)[0] != backlog.generation:
            # Another server has started again. If that was for a deletion, this update may have put the rows back.
            if _state_of_events(store)[0].mutation > wanted.mutation:
                _empty(store, piece.revision)
            return False
        backlog.done, backlog.revision = piece.wanted, piece.revision
        _save(store, backlog.generation, backlog.revision, backlog.done)
    return True


def _statements(store: Store, backlog: _Backlog) -> Iterator[_Statement]:
    """Each must be run before the next is asked for. It raises the backlog's revision as it goes."""
    oldest, blocks = {"oldest": backlog.wanted.oldest}, backlog.blocks()
    for events in backlog.events():
        yield sql.copy_events(events), {}

    labelled = _revision_after(store, backlog.revision)
    rows = store.query(f"SELECT count() AS n FROM {sql.touched(blocks)}", oldest)[0]["n"]
    slices = -(-rows // _ROWS_A_STATEMENT)
    for number in range(slices):
        hashes = {"low": 2**64 * number // slices, "high": 2**64 * (number + 1) // slices - 1}
        yield sql.label_calls(blocks, backlog.done_blocks()), oldest | hashes | {"revision": labelled}

    backlog.revision = _revision_after(store, labelled)
    summed = {"revision": backlog.revision}
    batches = _changed_steps(store, labelled)
    for steps in batches:
        yield sql.sum_steps(steps), summed
    if backlog.has_expired():
        for statement in sql.delete_expired([at for steps in batches for at in steps]):
            yield statement, oldest | summed | {"labelled": labelled}


def _changed_steps(store: Store, revision: int) -> list[list[int]]:
    """Those with a call from this revision on, in batches."""
    changed = f"SELECT {sql.STEP} AS at, count() AS n FROM cost_calls WHERE revision >= {revision} GROUP BY at"
    batches: list[list[int]] = []
    rows = 0
    for step in store.query(f"{changed} ORDER BY at"):
        if not batches or rows >= _ROWS_A_STATEMENT or len(batches[-1]) >= _STEPS_A_STATEMENT:
            batches.append([])
            rows = 0
        batches[-1].append(step["at"])
        rows += step["n"]
    return batches


def _empty(store: Store, revision: int) -> int:
    """Returns a new generation, which has no progress. What is then saved for an earlier one is never read."""
    generation = _revision_after(store, revision)
    _save(store, generation, generation, None)
    for table in _TABLES:
        store.command(f"TRUNCATE TABLE {table} SETTINGS max_table_size_to_drop = 0")
    return generation


def _revision_after(store: Store, earlier: int) -> int:
    """By the store's clock, read before a statement starts: of two servers' rows, the higher has seen more."""
    now: int = store.query("SELECT toUnixTimestamp64Micro(now64(6)) AS now")[0]["now"]
    return max(now, earlier + 1)


def _saved(store: Store) -> tuple[int, int, Progress | None]:
    rows = store.query("SELECT * FROM cost_progress ORDER BY generation DESC, revision DESC LIMIT 1")
    if not rows:
        return 0, 0, None
    return rows[0]["generation"], rows[0]["revision"], msgspec.json.decode(rows[0]["progress"], type=Progress | None)


def _save(store: Store, generation: int, revision: int, progress: Progress | None) -> None:
    store.command(
        "INSERT INTO cost_progress SELECT {generation:UInt64}, {revision:UInt64}, {progress:String}",
        {"generation": generation, "revision": revision, "progress": msgspec.json.encode(progress).decode()},
    )
