"""Python's collector of cycles, which would walk a growing queue again and again."""

import asyncio
import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

MANY_JOBS = 2000
GRACE_SECONDS = 0.5


def collect_soon(jobs: int) -> None:
    """An engine with this many jobs is about to be dropped. Left alone, several would pile up."""

    def collect() -> None:
        gc.unfreeze()
        gc.collect()
        with suppress(AttributeError):  # Only glibc has it, and would keep what has been freed.
            ctypes.CDLL(None).malloc_trim(0)

    if jobs >= MANY_JOBS:
        gc.freeze()  # or each generation would be walked on the way
        asyncio.get_running_loop().call_later(GRACE_SECONDS, collect)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
