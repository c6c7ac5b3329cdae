"""Ending the processes of a local Ray when its driver ends, in whatever way.

After `kill -9` of the driver, Ray's two agents would stay for a minute, trying to report it.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def watching(processes: set[psutil.Process]) -> Iterator[None]:
    """They are killed when the block or this process ends, as either closes the reaper's input."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True):
        yield


def _clean_up_after(pids: list[int]) -> None:
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(pid))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # psutil also knows a pid that another process has taken since
            process.kill()


if __name__ == "__main__":
    _clean_up_after([int(pid) for pid in sys.argv[1:]])
