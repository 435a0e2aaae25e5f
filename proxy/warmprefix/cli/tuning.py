"""Sets the interpreter and the allocator up for relaying streams."""

import ctypes
import gc
import sys
from contextlib import suppress

_MIB = 1024 * 1024
# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. Left alone, both grow with the largest body
# seen, and its memory is then never given back.
_MALLOC_OPTIONS = ((-1, 8 * _MIB), (-3, _MIB))


def tune_process() -> None:
    # What start-up made lives for good, and searching it for garbage would stall streams.
    gc.freeze()
    # A stream gives up the interpreter at each system call, and would wait 5 ms to get it back.
    sys.setswitchinterval(0.001)
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            for option, size in _MALLOC_OPTIONS:
                ctypes.CDLL(None).mallopt(option, size)
