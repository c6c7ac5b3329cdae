"""Ending a launch early: on Ctrl-C, SIGTERM, SIGHUP or `drsweep stop`, or when a node keeps failing."""

import _thread
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

GRACE_SECONDS = 60
"""How long runs get to end their step and save a checkpoint. One that takes longer is given up."""
_SIGNALS = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM", signal.SIGHUP: "SIGHUP"}


class Halt:
    """A request to stop. Until `be_gentle`, it interrupts the main thread at once, as Ctrl-C does."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.advice = "Launch again to go on."
        self._deadline = float("inf")
        self._gentle = False
        self._timer: threading.Timer | None = None
        self._hears_signals = False
        self._must_interrupt = False

    def request(self, reason: str, advice: str | None = None) -> None:
        """Any thread may call this. The first reason is kept."""
        if self.reason is None:
            self.reason, self.advice = reason, advice or self.advice
            self._deadline = time.monotonic() + GRACE_SECONDS
            if not self._gentle:
                self._interrupt()
            elif self._timer:
                self._timer.start()

    @property
    def message(self) -> str:
        return f"Stopped by {self.reason or 'Ctrl-C'}. {self.advice}"

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() >= self._deadline

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """Signals request a halt inside the block. A further Ctrl-C ends the grace period."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        numbers = _SIGNALS.keys() - ({signal.SIGHUP} if under_nohup else set())
        before = {number: signal.signal(number, self._on_signal) for number in numbers}
        self._hears_signals = True
        try:
            yield
        finally:
            self._hears_signals = False
            for number, handler in before.items():
                signal.signal(number, handler)

    def be_gentle(self) -> None:
        """From now on a halt only sets `reason`, so that runs can save their checkpoints."""
        self._gentle = True

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Inside the block, interrupt a main thread that is still training when the grace period ends."""
        self._timer = threading.Timer(GRACE_SECONDS, self._interrupt)
        try:
            yield
        finally:
            self._timer.cancel()
            self._timer = None

    def _on_signal(self, number: int, _frame: object) -> None:
        # Only Ctrl-C counts twice: a shell, `timeout` or `uv run` repeats the other signals.
        if self.reason is None:
            self.request(_SIGNALS[signal.Signals(number)])
        elif number == signal.SIGINT:
            self._deadline = 0
            if self._must_interrupt or self._timer:
                raise KeyboardInterrupt

    def _interrupt(self) -> None:
        self._must_interrupt = True
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        if self._hears_signals:  # unlike `interrupt_main`, a real signal also ends a wait
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            _thread.interrupt_main()
