"""Imitates a sandbox that may read a folder but not write in it."""

import ctypes
import os
import struct
import sys
from contextlib import contextmanager

import pytest

_CAPABILITY_VERSION = 0x20080522
_DAC_OVERRIDE = 1 << 1


@contextmanager
def read_only(folder):
    """Keep the calling thread from writing in a folder, even as root."""
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        with _obeying_modes():
            yield
    finally:
        for path, mode in modes.items():
            if path.exists():
                path.chmod(mode)


@contextmanager
def _obeying_modes():
    """Suspend root's power to ignore a file's mode, which Linux keeps for each thread."""
    if os.geteuid() != 0:
        yield
        return
    if sys.platform != "linux":
        pytest.skip("root can write anywhere on this system")
    libc = ctypes.CDLL(None)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    before = ctypes.create_string_buffer(24)
    assert libc.capget(header, before) == 0
    effective, *others = struct.unpack("6I", before.raw)
    assert libc.capset(header, struct.pack("6I", effective & ~_DAC_OVERRIDE, *others)) == 0
    try:
        yield
    finally:
        libc.capset(header, before)
