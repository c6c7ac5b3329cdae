"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import time
from datetime import timedelta
from types import TracebackType
from typing import Self

import rich.progress
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from drsweep.progress import Progress, SweepStatus
from drsweep.text import printable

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
        self._table = Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close_bars()
        self._table.stop()

    def note(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    def stage(self, name: str, done: int, total: int) -> None:
        if self.console.is_terminal:
            if name not in self._tasks:
                self._bars.start()
                self._tasks[name] = self._bars.add_task(name)
            self._bars.update(self._tasks[name], completed=done, total=total)
        elif done == total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(f"{name}: {done:,} of {total:,}")

    def sweep(self, status: SweepStatus) -> None:
        if self.console.is_terminal:
            self.close_bars()
            self._table.start()
            self._table.update(
                Group(Text(_headline(status), style="bold"), _running_table(status)), refresh=True
            )
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(_headline(status))

    def close_bars(self) -> None:
        if self._tasks:
            self._bars.stop()
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])


def _headline(status: SweepStatus) -> str:
    starting = sum(run.epoch == 0 for run in status.running)
    parts = [
        f"{status.title}: {status.ended} of {status.planned} trials done",
        f"{len(status.running) - starting} running",
    ]
    if starting:
        parts.append(f"{starting} starting")
    if status.leader and status.leader[1] is not None:
        parts.append(f"best val {status.objective} {status.leader[1]:.3f} (trial {status.leader[0]})")
    if status.seconds_left is not None:
        parts.append(f"about {timedelta(seconds=round(status.seconds_left))} left")
    return ", ".join(parts)


def _running_table(status: SweepStatus) -> Table:
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    for heading in ("trial", "run", "epoch", f"val {status.objective}"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("config", no_wrap=True, ratio=1)
    for run in status.running:
        table.add_row(
            str(run.trial),
            run.run,
            f"{run.epoch}/{run.epochs}",
            "" if run.best is None else f"{run.best:.3f}",
            run.settings,
        )
    return table
