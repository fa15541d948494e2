"""Tuning memory management, in the processes that this project owns: commands and workers."""

import gc
from contextlib import suppress
from functools import cache

import numpy as np

MMAP_THRESHOLD_BYTES = 31 * 2**20  # glibc adapts its threshold only to blocks under 32 MiB.
HEAP_BLOCK_BYTES = 30 * 2**20  # Under that threshold, so that the heap serves it.
HEAP_BLOCK_COUNT = 6  # Together they hold a registration and its full-size images.


@cache
def tune_process() -> object:
    """Reduce page faults, and make the garbage collector skip the modules that are imported.

    No block is written to, so none uses physical memory, and allocators other than glibc's ignore
    them. The result only has to stay referenced, which `cache` ensures.
    """
    gc.freeze()
    with suppress(MemoryError):  # The address space may be limited.
        # Once this is freed, glibc serves smaller blocks from its heap, and reuses them
        # (mallopt(3), M_MMAP_THRESHOLD).
        np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
        # NumPy requests huge pages for these, and that part of the heap keeps the setting after
        # they are freed. The last block prevents glibc from returning the part to the system.
        blocks = [np.empty(HEAP_BLOCK_BYTES, np.uint8) for _ in range(HEAP_BLOCK_COUNT)]
        return blocks[-1]
    return None
