"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import time
from types import TracebackType
from typing import Self

import rich.progress
from rich.console import Console

from drsweep.progress import Progress

_SECONDS_BETWEEN_LINES = 15


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self.console,
            redirect_stdout=False,
        )
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close_bars()

    def note(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def stage(self, name: str, done: int, total: int) -> None:
        if self.console.is_terminal:
            if name not in self._tasks:
                self._bars.start()
                self._tasks[name] = self._bars.add_task(name)
            self._bars.update(self._tasks[name], completed=done, total=total)
        elif done == total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(f"{name}: {done:,} of {total:,}")

    def close_bars(self) -> None:
        if self._tasks:
            self._bars.stop()
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])
