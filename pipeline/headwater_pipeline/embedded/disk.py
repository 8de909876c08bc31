"""Files that survive a crash."""

import fcntl
import os
from pathlib import Path
from typing import IO


def write_atomically(path: Path, data: bytes) -> None:
    """The file has its old content or the new, never a part. Blocks until it is on disk."""
    draft = path.with_name(path.name + ".draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    sync_and_close(os.open(directory, os.O_RDONLY))


def sync_and_close(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def lock_home(home: Path) -> IO[bytes]:
    """Hold the directory until the returned file is closed, or the process ends. Raises OSError."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    lock = (home / "lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise OSError(f"another Headwater is using {home}: stop it, or give another --home") from None
    return lock
