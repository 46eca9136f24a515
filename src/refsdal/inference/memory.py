"""XLA takes scratch memory from malloc at every call, and glibc gives large blocks straight back.

Faulting those pages in again takes as long as the gradient of a large image.
"""

import ctypes
import platform

# Options of mallopt, by their numbers in malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """In one heap for all threads, as only the first can hold more than 64 MB. Call it before they start."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_TRIM_THRESHOLD, 2**30), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
