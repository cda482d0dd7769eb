"""Signals that would end the process on the spot unwind it instead, so that half-written files are removed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

NAMES = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK")
FATAL = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]


@contextmanager
def unwinding() -> Iterator[None]:
    """Treat each fatal signal as Ctrl-C, then exit with its status. One that is handled or ignored is left alone."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second must not cut the clean-up short
            raise KeyboardInterrupt

    in_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in FATAL if in_main and signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, stop)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        if received:
            raise SystemExit(128 + received[0]) from None
