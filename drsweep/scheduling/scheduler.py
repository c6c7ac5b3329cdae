"""A revision's trials: proposing them, following their runs, and recording how each ends. No Ray here."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from drsweep import __version__
from drsweep.config.parse import OptionError
from drsweep.errors import InputError
from drsweep.metrics import mean_score
from drsweep.runs.spec import Curve, Outcome, RunSpec
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.proposer import Proposer, Unlocked
from drsweep.search.confirm import confirmation_table, confirmations, has_clearly_lost, propose_confirmation
from drsweep.search.optuna_search import Optuna
from drsweep.search.strategy import Proposal
from drsweep.store.runs import History, RunRecord, damaged_file, forget_run
from drsweep.store.sweeps import Revision, Status, Study, Trial
from drsweep.text import counted

_SECONDS_BETWEEN_SAVES = 5  # of a running trial's curve


class TrialScheduler:
    def __init__(
        self,
        stored: StoredSweep,
        revision: Revision,
        trials: list[Trial],
        on_end: Callable[[Trial], None],
        note: Callable[[str], None],
        unlocked: Unlocked = nullcontext,
    ) -> None:
        self._stored, self._revision, self._on_end, self._note = stored, revision, on_end, note
        self._sweep, self._space, self._strategy = stored.sweep, stored.sweep.space, stored.sweep.strategy
        self._judge = self._strategy.judge(self._space)
        self._proposer = Proposer(self._strategy, self._space, unlocked)
        self._queue: deque[RunSpec] = deque()
        self._waiting: defaultdict[str, set[int]] = defaultdict(set)  # a run, and the trials that need it
        self._saved_at: dict[int, float] = {}
        self._checked: set[str] = set()
        self.trials: list[Trial] = []
        for trial in trials:
            while len(self.trials) < trial.number:
                self._enter(self._propose_lost(trials))
            self.trials.append(trial)
            self._update(trial)
        completed = {run for trial in trials if trial.status == "completed" for run in trial.runs}
        self._forget_damaged(sorted(completed), once_finished=completed)
        for trial in self.trials:
            if trial.status in ("running", "failed") or self._is_out_of_date(trial):
                self._reopen(trial)

    def next_run(self, may_search: bool) -> RunSpec | None:
        """None while there is nothing to start. Trials whose runs are all in the store end on the spot."""
        while True:
            while self._queue:
                spec = self._queue.popleft()
                if self.is_needed(spec.run):
                    return spec
                del self._waiting[spec.run]
            if not (self._resume(is_ending=False) or (may_search and self._search()) or self._wind_up()):
                return None

    def put_back(self, spec: RunSpec) -> None:
        self._queue.appendleft(spec)

    def is_needed(self, run: str) -> bool:
        return bool(self.trials_of(run))

    def trials_of(self, run: str) -> list[Trial]:
        trials = (self.trials[number] for number in sorted(self._waiting.get(run, ())))
        return [trial for trial in trials if trial.status == "running"]

    def record_curve(self, run: str, curve: Curve) -> None:
        for trial in self.trials_of(run):
            if trial.runs[0] != run or len(curve) < len(
                trial.curve
            ):  # it is catching up on a lost checkpoint
                continue
            is_new = len(curve) > len(trial.curve)  # a run that resumes first reports where it stands
            trial = self._update(trial, curve=tuple(curve))
            if is_new and self._judge and self._may_prune(trial) and self._judge.should_stop(trial):
                self._end(trial, "pruned")
            elif time.monotonic() - self._saved_at[trial.number] > _SECONDS_BETWEEN_SAVES:
                self._save(trial)

    def record_outcome(self, spec: RunSpec, outcome: Outcome) -> None:
        trials = self.trials_of(spec.run)
        for trial in (self.trials[number] for number in self._waiting.pop(spec.run)):
            if trial.status == "pruned" and outcome.multiply_adds and not trial.multiply_adds:
                self._save(trial, multiply_adds=outcome.multiply_adds)
        self._stored.finished(spec.run, look_again=True)
        for trial in trials:
            if outcome.kind in ("finished", "stopped"):
                self._advance(trial)
            else:
                self._end(trial, "failed" if outcome.kind == "lost" else outcome.kind, reason=outcome.reason)

    def tables(self) -> list[Study]:
        confirm = self._strategy.confirm
        confirmation = confirmation_table(confirm, self._space, self.trials) if confirm else []
        return self._strategy.tables(self._space, self._search_trials()) + confirmation

    def has_more_to_search(self) -> bool:
        return self._next_of_search() is not None

    def _search(self) -> bool:
        """Starts the search's next trial, if it has one."""
        searched, limit = self._search_trials(), self._sweep.trial_limit
        proposal = self._proposer.take(searched) if len(searched) < limit else None
        if proposal is None:
            return False
        # A lone worker waits for each proposal, which then knows every result, so its search repeats exactly.
        has_other_workers = bool(self._waiting)
        self._advance(self._enter(proposal))
        if has_other_workers and len(searched) + 1 < limit:
            self._proposer.prepare(self._search_trials())
        return True

    def _resume(self, is_ending: bool) -> bool:
        """Lets a pruned trial go on from its checkpoint, if one has earned that."""
        if not self._judge or (number := self._judge.next_to_resume(is_ending)) is None:
            return False
        self._note(f"Trial {number} goes on from epoch {len(self.trials[number].curve)}")
        self._reopen(self.trials[number])
        return True

    def _wind_up(self) -> bool:
        """With nothing to propose, finishes the best trials and then confirms them."""
        if self._resume(is_ending=True):
            return True
        if proposal := self._next_confirmation():
            self._advance(self._enter(proposal))
            return True
        for trial in self._confirmations():
            if trial.status == "pruned" and not self._has_lost(trial):  # its rival has changed or fallen back
                self._reopen(trial)
                return True
        return False

    def _reopen(self, trial: Trial) -> None:
        self._advance(self._save(trial, status="running", reason=None))

    def _confirmations(self) -> list[Trial]:
        confirm = self._strategy.confirm
        return confirmations(confirm, self._space, self.trials) if confirm else []

    def _has_lost(self, trial: Trial) -> bool:
        """Whether a finalist's seeds so far put it clearly behind another."""
        if trial.confirms is None or trial.scores or not self._strategy.prunes_finalists(self._space):
            return False
        rivals = (rival for rival in self._confirmations() if rival.status in ("running", "completed"))
        own = self._merits_by_seed(trial)
        return any(has_clearly_lost(own, self._merits_by_seed(rival)) for rival in rivals)

    def _merits_by_seed(self, trial: Trial) -> list[float]:
        merits = []
        for start in range(0, len(trial.runs), trial.folds):
            records = list(filter(None, map(self._stored.finished, trial.runs[start : start + trial.folds])))
            if len(records) == trial.folds:
                score = self._mean_scores(records)[self._space.objectives[0]]
                merits += [] if score is None else [self._space.signed(score)]
        return merits

    def _propose_lost(self, stored_trials: list[Trial]) -> Proposal:
        """Proposes a trial whose record is lost from the trials before it, as happened the first time."""
        number = len(self.trials)
        self._note(f"The record of trial {number} is lost. The trial is proposed again.")
        later = [trial for trial in stored_trials if trial.number > number]
        searched = [*self._search_trials(), *(trial for trial in later if trial.confirms is None)]
        for repeat in later:
            if repeat.confirms == number:
                return Proposal(repeat.config, drawn={"params": {}, "distributions": {}})
        proposal = self._next_of_search() or self._next_confirmation()
        if proposal is None or (
            proposal.confirms is None and any(proposal.config == t.config for t in searched)
        ):
            proposal = self._strategy.propose(self._space, searched) or proposal
        return proposal or Proposal(self._space.base)

    def _forget_damaged(self, runs: Iterable[str], once_finished: Container[str] = ()) -> None:
        """Makes the runs with a lost file unfinished, so that they are trained again."""
        store, unchecked = (
            self._stored.store,
            [run for run in dict.fromkeys(runs) if run not in self._checked],
        )
        self._checked.update(unchecked)

        def lost_file(run: str) -> str | None:
            if record := self._stored.finished(run):
                return damaged_file(store, record)
            return "run.json" if run in once_finished else None

        for run, name in zip(unchecked, store.map(lost_file, unchecked), strict=True):
            if name:
                self._note(f"The {name} of run {run} is lost or damaged. The run is trained again.")
                forget_run(store, run)
                self._stored.finished(run, look_again=True)

    def _is_out_of_date(self, trial: Trial) -> bool:
        """Whether a completed trial has lost a run, or has one that another sweep has trained again."""
        if trial.status != "completed":
            return False
        records = list(filter(None, map(self._stored.finished, trial.runs)))
        return len(records) < len(trial.runs) or trial.scores != self._mean_scores(records)

    def _search_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.confirms is None]

    def _may_prune(self, trial: Trial) -> bool:
        """One that has scores was completed before, and is only getting a lost run back."""
        return self._judge is not None and trial.confirms is None and not trial.scores

    def _next_of_search(self) -> Proposal | None:
        searched = self._search_trials()
        return (
            self._strategy.propose(self._space, searched) if len(searched) < self._sweep.trial_limit else None
        )

    def _next_confirmation(self) -> Proposal | None:
        if not self._strategy.confirm or any(trial.status == "running" for trial in self._search_trials()):
            return None
        return propose_confirmation(self._strategy.confirm, self._space, self.trials)

    def _with_memory(self, base: Proposal) -> Proposal:
        """The base's record keeps what the store held at the start, so that a relaunch decides the same."""
        if not (isinstance(self._strategy, Optuna) and self._strategy.memory):
            return base
        from drsweep.scheduling.memory import earlier_trials  # these two import Optuna
        from drsweep.search.sampling import memory_of

        parameters = self._strategy.parameters(self._space)
        if not (memory := memory_of(parameters, earlier_trials(self._stored, self._revision, parameters))):
            return base
        sweeps = ", ".join(sorted({entry["trial"].partition("/")[0] for entry in memory}))
        self._note(f"The search learns from {counted(len(memory), 'trial')} of {sweeps}.")
        return replace(base, drawn=base.drawn | {"memory": memory})

    def _enter(self, proposal: Proposal) -> Trial:
        proposal = proposal if self.trials else self._with_memory(proposal)
        trial = Trial(
            number=len(self.trials),
            config=proposal.config,
            hub=self._stored.hubs[self._sweep.hub_of(proposal.config)].fingerprint,
            seeds=proposal.seeds or self._space.seeds,
            runs=(),
            confirms=proposal.confirms,
            drawn=proposal.drawn,
            drsweep=__version__,
        )
        self.trials.append(trial)
        return self._update(trial)

    def _advance(self, trial: Trial) -> None:
        """Queue the runs that the trial can start now, or complete it."""
        try:
            specs = self._stored.runs_of(trial.config, trial.seeds, f"{self._revision} trial {trial.number}")
        except InputError as error:  # values that do not go together, or weights that cannot be had
            self._end(trial, "infeasible" if isinstance(error, OptionError) else "failed", reason=str(error))
            return
        self._forget_damaged(spec.run for spec in specs)
        records = [self._stored.finished(spec.run) for spec in specs]
        changes: dict[str, Any] = {"runs": tuple(spec.run for spec in specs)}
        if (first := records[0]) and len(trial.curve) != first.epochs:
            history = History.find(self._stored.store, first.file("history.json"))
            if history:
                changes["curve"] = tuple(epoch.val[first.objective] for epoch in history.epochs)
        if all(records):
            self._end(trial, "completed", scores=self._mean_scores(list(filter(None, records))), **changes)
            return
        if self._has_lost(trial.model_copy(update=changes)):
            done = len(self._merits_by_seed(trial.model_copy(update=changes)))
            reason = f"clearly behind another finalist after {done} of {len(trial.seeds)} seeds"
            self._end(trial, "pruned", reason=reason, **changes)
            return
        if trial.number not in self._saved_at or any(
            getattr(trial, key) != new for key, new in changes.items()
        ):
            self._save(trial, **changes)
        missing = [spec for spec, record in zip(specs, records, strict=True) if record is None]
        for spec in missing[:1] if self._may_prune(trial) and not first else missing:
            if spec.run not in self._waiting:
                self._queue.append(spec)
            self._waiting[spec.run].add(trial.number)

    def _mean_scores(self, records: list[RunRecord]) -> dict[str, float | None]:
        scores: dict[str, float | None] = records[0].cost.model_dump()
        for name in self._space.objectives:
            if name not in scores:
                scores[name] = mean_score(record.val[name] for record in records)
        return scores

    def _end(self, trial: Trial, status: Status, **changes: Any) -> None:
        self._on_end(self._save(trial, status=status, drsweep=__version__, **changes))

    def _update(self, trial: Trial, **changes: Any) -> Trial:
        trial = self.trials[trial.number] = trial.model_copy(update=changes)
        if self._judge and trial.confirms is None:
            self._judge.record(trial)
        return trial

    def _save(self, trial: Trial, **changes: Any) -> Trial:
        trial = self._update(trial, **changes)
        as_stored = trial.model_copy(update={"config": self._stored.pinned(trial.config)})
        is_first_or_last = trial.number not in self._saved_at or trial.status != "running"
        self._revision.save_trial(as_stored, with_spare=is_first_or_last)
        self._saved_at[trial.number] = time.monotonic()
        return trial
