"""Gives freed memory back to the system. Python and glibc both keep it, by default."""

import ctypes
import gc
from contextlib import suppress


def return_memory() -> None:
    """Give the system the memory that is no longer used."""
    gc.collect()
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).malloc_trim(0)
