"""Progress on standard error: bars on a terminal, plain lines anywhere else."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import timedelta
from types import TracebackType
from typing import Self

import rich.progress
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from drsweep.progress import Progress, RunStatus, Stage, SweepStatus, hearing_stages
from drsweep.text import one_line, printable

_SECONDS_BETWEEN_LINES = 15
_SECONDS_BETWEEN_FRAMES = 0.2
_SECONDS_UNSHOWN = 1.0
"""An announced stage that ends sooner is no wait."""
_BARS = "▁▂▃▄▅▆▇█"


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
        self._status: SweepStatus | None = None
        self._last_line = self._last_frame = time.monotonic()
        self._heard_since: dict[str, float] = {}
        self._listening = ExitStack()

    def __enter__(self) -> Self:
        self._listening.enter_context(hearing_stages(self._hear))
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._listening.close()
        self.close_bars()
        self._table.stop()

    def note(self, text: str) -> None:
        self.console.print(printable(text), soft_wrap=True)

    def stage(self, name: str, done: int, total: int) -> None:
        self.latest = Stage(name, done, total) if done < total else None
        if not self.console.is_terminal:
            if (done == total and not self._status) or self._is_line_due():
                self.note(
                    f"{f'{headline(self._status)}; ' if self._status else ''}{Stage(name, done, total)}"
                )
        elif self._status:
            if done == total or time.monotonic() - self._last_frame > _SECONDS_BETWEEN_FRAMES:
                self._draw(self._status)
        else:
            if name not in self._tasks:
                self._bars.start()
                self._tasks[name] = self._bars.add_task(name)
            self._bars.update(self._tasks[name], completed=done, total=total)

    def sweep(self, status: SweepStatus) -> None:
        is_first, self._status, self.latest = self._status is None, status, None
        if self.console.is_terminal:
            self.close_bars()
            self._table.start()
            if is_first or time.monotonic() - self._last_frame > _SECONDS_BETWEEN_FRAMES:
                self._draw(status)
        elif self._is_line_due():
            self.note(headline(status, with_counts=True))

    def close_bars(self) -> None:
        if self._tasks:
            self._bars.stop()
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])

    def _hear(self, stage: Stage) -> None:
        since = self._heard_since.setdefault(stage.name, time.monotonic())
        if stage.done >= stage.total:
            self._heard_since.pop(stage.name, None)
        if time.monotonic() - since > _SECONDS_UNSHOWN:
            self.stage(stage.name, stage.done, stage.total)

    def _draw(self, status: SweepStatus) -> None:
        self._last_frame = time.monotonic()
        stage = [Text(one_line(str(self.latest)))] if self.latest else []
        self._table.update(Group(live_view(status, self.console.width), *stage), refresh=True)

    def _is_line_due(self) -> bool:
        if is_due := time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
        return is_due


def live_view(status: SweepStatus, width: int) -> Group:
    """The headline, and a row for each run that is under way."""
    table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
    for heading in ("trial", "run", "epoch", "best"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("curve", no_wrap=True)
    table.add_column("config", no_wrap=True, ratio=1)
    for run in status.running:
        wait = _wait(run)
        table.add_row(
            str(run.trial),
            run.run,
            f"{run.epoch}/{run.epochs}",
            "" if run.best is None else f"{run.best:z.3f}",
            _sparkline(run.curve, width // 10),
            Text.assemble((f"{wait}  " if wait else "", "italic"), one_line(run.settings)),
        )
    return Group(Text(one_line(headline(status)), style="bold"), *[table] * bool(status.running))


def headline(status: SweepStatus, with_counts: bool = False) -> str:
    """One line on a sweep. `with_counts` adds how far the first run in each kind of wait has come."""
    waiting = defaultdict(list)
    for run in status.running:
        if run.epoch == 0:
            waiting[run.stage.name if run.stage else "starting"].append(run)
    training = len(status.running) - sum(map(len, waiting.values()))
    parts = [f"{status.title}: {status.ended} of {status.planned} trials done"]
    parts += [f"{training} training"] if training else []
    parts += [f"{len(runs)} {_wait(runs[0]) if with_counts else name}" for name, runs in waiting.items()]
    if status.leader and status.leader[1] is not None:
        parts.append(f"best val {status.objective} {status.leader[1]:z.3f} (trial {status.leader[0]})")
    if status.seconds_left is not None:
        parts.append(f"about {timedelta(seconds=round(status.seconds_left))} left")
    return ", ".join(parts)


def _wait(run: RunStatus) -> str | None:
    if run.stage:
        return f"{run.stage.name} ({run.stage.done:,}/{run.stage.total:,})"
    if run.epoch:
        return None
    return "starting" if run.seconds is None else f"starting ({run.seconds:.0f} s)"


def _sparkline(curve: Sequence[float | None], width: int) -> str:
    """Evenly spaced epochs up to the last, scaled from the lowest of their scores to the highest."""
    count = min(width, len(curve))
    shown = [curve[(place + 1) * len(curve) // count - 1] for place in range(count)]
    scores = [score for score in shown if score is not None] or [0.0]
    low, span = min(scores), max(scores) - min(scores) or 1
    return "".join(" " if score is None else _BARS[round((score - low) / span * 7)] for score in shown)
