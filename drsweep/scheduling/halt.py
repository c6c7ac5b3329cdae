"""Ending a launch early, on Ctrl-C, SIGTERM or `drsweep stop`."""

import _thread
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 20
"""How long runs get to end their epoch and save it. A longer epoch is given up."""


class Halt:
    """Outside `gently`, a halt interrupts the main thread at once, as Ctrl-C does."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._deadline = float("inf")
        self._gentle = False
        self._timer: threading.Timer | None = None

    def request(self, reason: str) -> None:
        if self.reason is None:
            self.reason, self._deadline = reason, time.monotonic() + GRACE_SECONDS
            if not self._gentle:
                _thread.interrupt_main()
            elif self._timer:
                self._timer.start()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    @contextmanager
    def gently(self) -> Iterator[None]:
        """Signals only set `reason` inside the block. A second one ends the grace."""

        def on_signal(number: int, _frame: object) -> None:
            if self.reason is not None:
                self._deadline = 0
                if self._timer:
                    raise KeyboardInterrupt
            self.request("Ctrl-C" if number == signal.SIGINT else "SIGTERM")

        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        self._gentle = True
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Inside `gently`, interrupt a main thread that is still training when the grace ends."""
        self._timer = threading.Timer(GRACE_SECONDS, _thread.interrupt_main)
        try:
            yield
        finally:
            self._timer.cancel()
            self._timer = None
