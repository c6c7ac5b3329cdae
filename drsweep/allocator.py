"""Keeping the C allocator from undoing the work of a training step, or of decoding a photo."""

import ctypes
import platform
from functools import cache

# From glibc's malloc.h.
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3


@cache
def reuse_freed_memory() -> None:
    """glibc hands a step's activations back to the kernel, and the next step faults each page in again.

    This lasts for the whole process. It changes no number.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)
        mallopt(_TOP_PAD, 128 << 20)  # for threads other than the main one, whose heaps ignore the threshold
