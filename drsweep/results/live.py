"""Where a revision stands, as anyone who sees the store can tell."""

from datetime import datetime
from functools import partial

from drsweep.dotted import settings_text, varying
from drsweep.metrics import signed
from drsweep.progress import RunStatus, SweepStatus
from drsweep.redact import config_without_paths
from drsweep.results.inspection import RunView, runs_of
from drsweep.results.leaderboard.board import winners
from drsweep.results.leaderboard.build import rank_trials
from drsweep.store.records import now
from drsweep.store.stages import find_stages
from drsweep.store.sweeps import Revision, SweepState, Trial


class Watcher:
    """Follows one revision. Each look reads only the trials that have changed."""

    def __init__(self, revision: Revision) -> None:
        self.revision = revision
        self.trials: dict[int, Trial] = {}
        self._stamps: dict[str, str] = {}
        self._first_seen: dict[str, datetime] = {}
        self._axes: list[str] = []
        self._leader: tuple[int, float | None] | None = None

    def look(self) -> list[Trial]:
        """Bring `trials` up to date, and return those that have changed."""
        revision, store = self.revision, self.revision.store
        stamps = {entry.key: entry.stamp for entry in store.entries(revision.key("trials"))}
        keys = [key for key, stamp in stamps.items() if self._stamps.get(key) != stamp]
        changed = list(filter(None, Trial.find_many(store, keys))) if self._stamps else revision.trials()
        has_new = any(trial.number not in self.trials for trial in changed)
        self._stamps = stamps
        self.trials |= {trial.number: trial for trial in changed}
        if has_new:
            self._axes = list(varying([trial.config for trial in self.trials.values()]))
        if any(trial.status == "completed" for trial in changed):
            board = rank_trials([revision])
            leaders = winners(board.entries, board.tables)
            self._leader = (
                (leaders[0].trial.number, leaders[0].objective(board.metric)) if len(leaders) == 1 else None
            )
        return changed

    def status(self, state: SweepState | None, is_running: bool, only: int | None = None) -> SweepStatus:
        """`only` leaves out the runs of other trials than that one."""
        unfinished = [trial for trial in self.trials.values() if trial.status == "running"]
        shown = [trial for trial in unfinished if is_running and only in (None, trial.number)]
        end = state.expected_end if state and is_running else None
        has_more = state and state.phase != "finished"
        return SweepStatus(
            title=str(self.revision),
            objective=self.revision.record.objectives[0],
            ended=len(self.trials) - len(unfinished),
            planned=max(len(self.trials), state.planned_trials if state and has_more else 0),
            running=[row for trial in shown if state for row in self._rows(trial, state)],
            leader=self._leader,
            seconds_left=max(0, (end - now()).total_seconds()) if end else None,
        )

    def _rows(self, trial: Trial, state: SweepState) -> list[RunStatus]:
        store, objective = self.revision.store, self.revision.record.objectives[0]
        unfinished = [run for run in runs_of(store, trial, with_logs=False) if not run.record]
        begun = [run for run in unfinished if run.history and run.history.written >= state.launched]
        stages = find_stages(store, (run.id for run in unfinished))
        begun += [run for run in unfinished if run.id in stages and run not in begun]

        def row(run: RunView) -> RunStatus:
            curve = [epoch.val.get(objective) for epoch in run.history.epochs] if run.history else []
            since = (
                run.history.written
                if run in begun and run.history
                else self._first_seen.setdefault(run.id, now())
            )
            scores = [score for score in curve if score is not None]
            return RunStatus(
                trial.number,
                run.title,
                len(curve),
                trial.config["epochs"],
                max(scores, key=partial(signed, objective), default=None),
                settings_text(config_without_paths(trial.config), self._axes),
                curve,
                stages.get(run.id),
                max(0, (now() - since).total_seconds()),
            )

        return [row(run) for run in begun or unfinished[:1]]
