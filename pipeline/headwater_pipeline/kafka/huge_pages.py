"""Ask Linux to keep a worker's heap in huge pages, which saves about a tenth of its CPU.

The detectors' state is many small objects, each read a few times a second, so much of their time is spent on finding
memory. Python has no setting for this, and takes more memory as it goes, so the request is repeated.
"""

import ctypes
import mmap
import threading
from contextlib import suppress
from pathlib import Path

_SETTING = Path("/sys/kernel/mm/transparent_hugepage/enabled")
_EVERY_SECONDS = 10.0
_LEAST_BYTES = 4 * 1024 * 1024


def keep_huge_pages(stop: threading.Event) -> None:
    """Until `stop`. Does nothing on another system, or where an administrator has turned huge pages off."""
    with suppress(OSError):
        while "[never]" not in _SETTING.read_text() and not stop.wait(_EVERY_SECONDS):
            madvise = ctypes.CDLL(None).madvise
            for start, size in heap_stretches(Path("/proc/self/maps").read_text(errors="replace")):
                # Not MADV_COLLAPSE, which is sooner, but stops the process for a second when the heap has grown.
                madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)


def heap_stretches(maps: str) -> list[tuple[int, int]]:
    """The start and size of each large stretch of writable memory that belongs to no file."""
    stretches: list[tuple[int, int]] = []
    for addresses, rights, _, _, _, *name in map(str.split, maps.splitlines()):
        if rights == "rw-p" and name in ([], ["[heap]"]):
            start, end = (int(address, 16) for address in addresses.split("-"))
            # What was advised last time is listed apart from what has been added next to it.
            if stretches and sum(stretches[-1]) == start:
                start = stretches.pop()[0]
            stretches.append((start, end - start))
    return [(start, size) for start, size in stretches if size >= _LEAST_BYTES]
