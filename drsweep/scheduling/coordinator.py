"""One launch of a revision: hands out runs, hears back from them, and reports where it stands."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from drsweep.config.shareable import shareable_command, shareable_document
from drsweep.dotted import settings_text, varying
from drsweep.progress import Progress, RunStatus, SweepStatus
from drsweep.runs.spec import Curve, Outcome, RunSpec
from drsweep.scheduling.halt import Halt
from drsweep.scheduling.helpers import FeatureHelpers
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import RevisionChoice
from drsweep.scheduling.scheduler import TrialScheduler
from drsweep.store.records import now
from drsweep.store.runs import run_name
from drsweep.store.stages import StageReader
from drsweep.store.sweeps import SweepState, Trial

MAX_LOSSES = 3
"""A run whose workers go away this often, without gaining an epoch in between, has failed."""
MAX_FAILURES_IN_A_ROW = 3
"""The launch stops when this many trials in a row have failed on one node, for causes that may be its own."""


@dataclass
class _Running:
    spec: RunSpec
    curve: Curve = ()
    has_reported: bool = False
    started: float = field(default_factory=time.monotonic)


class Coordinator:
    """Tune's thread and the one that hears the workers both call it."""

    def __init__(self, stored: StoredSweep, choice: RevisionChoice, halt: Halt, progress: Progress) -> None:
        revision = choice.open()
        for text in choice.notes:
            progress.note(text)
        for key in revision.mend():
            progress.note(f"{key} was lost or damaged, and is restored from its spare copy.")
        self.revision, self.halt = revision, halt
        self._sweep, self._progress = stored.sweep, progress
        self._axes = varying(self._sweep.examples)
        self._lock = threading.RLock()
        self._running: dict[str, _Running] = {}
        self._losses: Counter[tuple[str, int]] = Counter()  # by run and the epoch that it had reached
        self._furthest: Counter[str] = Counter()
        self._failures_in_a_row: Counter[tuple[str, str]] = Counter()  # by node
        # These are tried first. If they counted, trials that always fail would stop every launch.
        self._failed_before = {trial.number for trial in choice.trials if trial.status == "failed"}
        self._started = self._state_saved = time.monotonic()
        self._first_epoch: float | None = None
        self._trials_trained: set[int] = set()
        self._has_spare = False
        self._stages, self._helpers = StageReader(stored.store), FeatureHelpers()
        for plugin in stored.plugins:
            plugin.save(stored.store)
        earlier = revision.state()
        self._earlier_seconds = earlier.seconds if earlier else 0
        self._state = SweepState(
            launched=now(),
            command=shareable_command(self._sweep),
            file=shareable_document(self._sweep),
            planned_trials=self._sweep.planned_trials,
            possible_trials=self._possible_trials(),
            phase="running",
        )
        self._scheduler = TrialScheduler(
            stored, revision, choice.trials, self._announce, progress.note, self._unlocked
        )

    @property
    def trials(self) -> list[Trial]:
        return self._scheduler.trials

    @property
    def prunes(self) -> bool:
        return self._sweep.strategy.prunes(self._sweep.space)

    def has_work(self) -> bool:
        with self._lock:
            spec = self._scheduler.next_run(self._may_search())
            if spec:
                self._scheduler.put_back(spec)
        return spec is not None

    def running_count(self) -> int:
        return len(self._running)

    def is_training(self) -> bool:
        """Whether some run has taken steps that are worth saving."""
        with self._lock:
            return any(state.has_reported for state in self._running.values())

    def next_run(self) -> RunSpec | None:
        with self._lock:
            spec = None if self.halt.reason else self._scheduler.next_run(self._may_search())
            if spec:
                self._running[spec.run] = _Running(spec)
                self._save_state_now_and_then()
            return spec

    def next_helper(self, room: int) -> RunSpec | None:
        """Return work for a worker that no run needs, if runs and helpers together are fewer than `room`."""
        with self._lock:
            if self.halt.reason or len(self._running) + len(self._helpers.running) >= room:
                return None
            offers = (self._helpers.helper_for(state.spec) for state in self._running.values())
            return next(filter(None, offers), None)

    def on_epoch(self, run: str, curve: Curve) -> bool:
        """Whether the run should go on."""
        with self._lock:
            if run not in self._running:
                return False
            state = self._running[run]
            state.has_reported = True
            if len(curve) != len(state.curve):  # or else the run is in the middle of an epoch
                self._first_epoch = self._first_epoch or time.monotonic()
                state.curve = curve
                self._stages.forget(run)
                self._furthest[run] = max(self._furthest[run], len(curve))
                self._scheduler.record_curve(run, curve)
            self._save_state_now_and_then()
            return self._scheduler.is_needed(run) and not self.halt.reason

    def on_end(self, run: str, outcome: Outcome) -> bool:
        """Record how a run ended, and return whether it will be tried again."""
        with self._lock:
            if helper := self._helpers.running.pop(run, None):
                if outcome.reason:
                    self._progress.note(f"{helper.title} has given up: {_first_line(outcome.reason)}")
                return False
            spec = self._running.pop(run).spec
            if outcome.kind == "lost":
                self._losses[run, self._furthest[run]] += 1
                if self.halt.reason or self._losses[run, self._furthest[run]] < MAX_LOSSES:
                    cause = f" {_first_line(outcome.reason)}" if outcome.site else ""
                    self._progress.note(
                        f"{spec.title} lost its worker, and goes on from its last checkpoint.{cause}"
                    )
                    self._scheduler.put_back(spec)
                    return True
            self._judge_node(run, outcome)
            self._scheduler.record_outcome(spec, outcome)
            return False

    def save_state(self, ended: bool = False) -> None:
        with self._lock:
            left = None if ended else self._seconds_left()
            update = {
                "expected_end": None if left is None else now() + timedelta(seconds=left),
                "phase": self._last_phase() if ended else "running",
                "seconds": self._seconds(),
                "trial_count": len(self.trials),
                "studies": tuple(self._scheduler.tables()),
            }
            self.revision.save_state(self._state.model_copy(update=update), ended or not self._has_spare)
            self._has_spare = True
            self._state_saved = time.monotonic()

    def show_status(self) -> None:
        stages = self._stages.of(list(self._running))  # outside the lock, as it asks the store
        with self._lock:
            self._helpers.observe(stages)
            space, (ended, planned) = self._sweep.space, self._ended_and_planned()
            running = [
                RunStatus(
                    trial.number,
                    run_name(state.spec.seed, state.spec.fold),
                    len(state.curve),
                    trial.config["epochs"],
                    self._best(state.curve),
                    settings_text(trial.config, self._axes),
                    state.curve,
                    stages.get(run),
                    time.monotonic() - state.started,
                )
                for run, state in self._running.items()
                for trial in self._scheduler.trials_of(run)[:1]
            ]
            best = next(iter(space.ranked(self.trials)), None)
            left = self._seconds_left()
        title, objective = str(self.revision), space.objectives[0]
        leader = (best.number, best.scores[objective]) if best else None
        self._progress.sweep(SweepStatus(title, objective, ended, planned, running, leader, left))

    def _judge_node(self, run: str, outcome: Outcome) -> None:
        """Halt if the node keeps failing. It fails faster than others train, and would use up the sweep."""
        if outcome.site is None:
            return
        node = (outcome.site.node, outcome.site.node_id)
        if outcome.kind in ("finished", "stopped"):
            del self._failures_in_a_row[node]
        elif (
            outcome.suspect
            and {trial.number for trial in self._scheduler.trials_of(run)} - self._failed_before
        ):
            self._failures_in_a_row[node] += 1
            if self._failures_in_a_row[node] >= MAX_FAILURES_IN_A_ROW:
                self.halt.request(
                    f"{MAX_FAILURES_IN_A_ROW} failed trials in a row on the node {outcome.site.node}",
                    f"The last: {_first_line(outcome.reason)}\nCheck the node with `drsweep doctor --train`, "
                    "repair or remove it, and launch again to go on.",
                )

    def _last_phase(self) -> str:
        if self.halt.reason or any(trial.status == "running" for trial in self.trials):
            return "stopped"
        return (
            "out of time" if not self._may_search() and self._scheduler.has_more_to_search() else "finished"
        )

    def _possible_trials(self) -> int | None:
        size = self._sweep.strategy.size(self._sweep.space)
        return size if size > self._sweep.trial_limit and not self._sweep.strategy.samples else None

    def _best(self, curve: Curve) -> float | None:
        return max(
            (score for score in curve if score is not None), key=self._sweep.space.signed, default=None
        )

    def _ended_and_planned(self) -> tuple[int, int]:
        ended = sum(trial.status != "running" for trial in self.trials)
        return ended, max(self._state.planned_trials, len(self.trials))

    def _seconds_left(self) -> float | None:
        ended, planned = self._ended_and_planned()
        under_way = sum(
            self._furthest[run] / trial.config["epochs"] / len(trial.runs)
            for trial in self.trials
            if trial.status == "running"
            for run in trial.runs
        )
        done = len(self._trials_trained) + under_way
        if self._first_epoch is None or done < 0.5:
            return None
        at_this_pace = (time.monotonic() - self._first_epoch) / done * (planned - ended - under_way)
        return max(0, min(at_this_pace, self._sweep.strategy.max_seconds - self._seconds()))

    def _seconds(self) -> float:
        return self._earlier_seconds + time.monotonic() - self._started

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        """Lets workers be answered while `next_run` waits for a proposal."""
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()

    def _may_search(self) -> bool:
        return self._seconds() < self._sweep.strategy.max_seconds

    def _save_state_now_and_then(self) -> None:
        if time.monotonic() - self._state_saved > 3:
            self.save_state()

    def _announce(self, trial: Trial) -> None:
        trained = any(run in self._furthest for run in trial.runs)
        self._trials_trained |= {trial.number} if trained else set()
        objective = self._sweep.space.objectives[0]
        if trial.status == "completed":
            score = trial.scores[objective]
            detail = f": val {objective} {'undefined' if score is None else f'{score:.3f}'}"
            detail += "" if trained else " (from the store)"
        elif trial.status == "pruned" and not trial.reason:
            detail = f" after epoch {len(trial.curve)}"
        else:
            detail = f": {_first_line(trial.reason)}"
        self._progress.note(f"Trial {trial.number} {trial.status}{detail}")


def _first_line(reason: str | None) -> str:
    return (reason or "").partition("\n")[0]
