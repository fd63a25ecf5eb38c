"""Lets a command clean up when it is told to stop."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def exiting_when_terminated() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into an exit, so that partial files are removed as for Ctrl-C."""
    # A signal that is ignored, as under `nohup`, stays ignored.
    fatal = [
        number
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
