"""Ending a run that hangs, and keeping the Python stack of one that takes its process down."""

import faulthandler
import json
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from drsweep import heartbeat
from drsweep.runs.failures import is_gpu_fault
from drsweep.runs.spec import Site

_STDERR = 2


class HangError(RuntimeError):
    """A run gave no sign of life for too long."""


@contextmanager
def watching_worker(seconds: float, site: Site, file: Path, keeps_gpu_faults: bool = False) -> Iterator[None]:
    """Exit the process after `seconds` without a heartbeat, even if it is stuck in C.

    `file` names the site and outlasts a process that dies. It then holds the stack of a hang or a fatal
    signal. With `keeps_gpu_faults` it also keeps a GPU's traceback, which DDP's other errors would bury.
    """
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as record:
        print(json.dumps(asdict(site)), file=record, flush=True)
        faulthandler.enable(record)
        is_evidence = False
        try:
            with _rearming(
                lambda: faulthandler.dump_traceback_later(seconds, file=record, exit=True), seconds
            ):
                yield
        except Exception:
            if is_evidence := keeps_gpu_faults and is_gpu_fault(traceback.format_exc()):
                traceback.print_exc(file=record)
            raise
        finally:
            faulthandler.enable(_STDERR)
            if not is_evidence:
                file.unlink(missing_ok=True)


def read_last_words(file: Path) -> tuple[Site, str]:
    """The site and the text that `watching_worker` left in a file."""
    site, _, text = file.read_text(errors="replace").partition("\n")
    return Site(**json.loads(site)), text


@contextmanager
def watching_this_thread(seconds: float) -> Iterator[None]:
    """Raise HangError after `seconds` without a heartbeat.

    Only the main thread can be interrupted, and only in Python. Otherwise the process exits, with its
    stack, after twice as long.
    """

    def interrupt(_number: int, _frame: object) -> None:
        raise HangError(f"\nTimeout ({timedelta(seconds=seconds)})!")  # in faulthandler's words

    def arm() -> None:
        faulthandler.dump_traceback_later(2 * seconds, file=_STDERR, exit=True)
        if in_main_thread:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    in_main_thread = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGALRM, interrupt) if in_main_thread else None
    try:
        with _rearming(arm, seconds):
            yield
    finally:
        if in_main_thread:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)


@contextmanager
def _rearming(arm: Callable[[], None], seconds: float) -> Iterator[None]:
    due = 0.0

    def on_beat() -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:  # arming starts a thread, which is too slow for every step
            due = now + seconds / 100
            arm()

    on_beat()
    try:
        with heartbeat.listening(on_beat):
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()
