"""The time and the memory that a command takes, with all the processes that it starts."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int
    """The largest sum of the processes' proportional set sizes that was sampled."""


def usage_of(
    command: Sequence[str], folder: Path | None = None, settings: Mapping[str, str] | None = None
) -> Usage:
    """Run a command to its end. What it prints is shown only if it fails."""
    ended, samples = threading.Event(), [0]

    def sample() -> None:
        # A sample costs CPU time that the command could use, so a long command gets fewer.
        while not ended.wait(min(0.02 + (time.perf_counter() - started) / 20, 1)):
            samples.append(_bytes_used(process))

    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=settings, stdout=output, stderr=output)
        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        process.wait()
        seconds = time.perf_counter() - started
        ended.set()
        sampler.join()
        if process.returncode:
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read().decode(errors='replace')[-3000:]}")
    return Usage(seconds, max(samples))


def _bytes_used(process: "subprocess.Popen[bytes]") -> int:
    used = 0
    with suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        for member in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                used += member.memory_full_info().pss
    return used
