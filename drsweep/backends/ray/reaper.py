"""Ending the processes of a Ray that drsweep started, and removing its files, however its starter ends.

After `kill -9` of the driver, Ray's two agents would stay for a minute, trying to report it.
"""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


class Reaper:
    """A process that cleans up once its input closes, as it does on `close` and when this process ends."""

    def __init__(self, folder: Path) -> None:
        with shielded_from_signals():
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                text=True,
            )

    @contextmanager
    def adopting(self) -> Iterator[None]:
        """The processes that are started inside the block become the reaper's to end."""
        others = set(psutil.Process().children())
        try:
            yield
        finally:
            for process in set(psutil.Process().children()) - others:
                self.adopt(process.pid)

    def adopt(self, pid: int) -> None:
        """Make a process the reaper's to end, with the descendants that it has now or then."""
        with suppress(psutil.NoSuchProcess):
            family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
            print(*family, file=self._process.stdin, flush=True)

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()


@contextmanager
def shielded_from_signals() -> Iterator[None]:
    """Processes that are started inside the block, and their children, get no SIGINT, SIGTERM or SIGHUP.

    Slurm, systemd, `timeout` and a closing terminal signal every process at once. Ray must outlive that,
    so that the driver can have its runs save their checkpoints.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _clean_up(folder: str) -> None:
    processes = []
    for line in sys.stdin:
        for pid in line.split():
            with suppress(psutil.NoSuchProcess):
                processes.append(psutil.Process(int(pid)))
    # psutil knows a pid that another process has taken since. Stopped first, they start no more children.
    for process in processes:
        with suppress(psutil.Error):
            process.suspend()
            processes += set(process.children()) - set(processes)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clean_up(sys.argv[1])
