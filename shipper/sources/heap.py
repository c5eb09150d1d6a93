"""glibc's heap, which by itself stays as large as the largest batches that it has held."""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_OWN_MAPPING_BYTES = 384 * 2**10  # more than a block of a file, since those are too frequent
_SPARE_BYTES = 2 * 2**20


def keep_small() -> None:
    """One heap for all threads yet to start, with large buffers outside it so that they leave no holes."""
    _LIBC.mallopt(_M_ARENA_MAX, 1)
    _LIBC.mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, _SPARE_BYTES)


def trim() -> None:
    """Give its free pages back to the system."""
    _LIBC.malloc_trim(0)
