"""A revision's trials: proposing them, following their runs, and recording how each ends. No Ray here."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

from drsweep.config.parse import OptionError
from drsweep.errors import InputError
from drsweep.execution.identity import StoredSweep
from drsweep.execution.job import Curve, Job, Outcome
from drsweep.metrics import mean_score
from drsweep.options import Json
from drsweep.search.axes import value_at
from drsweep.search.confirm import confirmation_table, propose_confirmation
from drsweep.search.strategy import Proposal
from drsweep.store.runs import History, RunRecord, find_run
from drsweep.store.sweeps import Revision, Status, Study, Trial

_SECONDS_BETWEEN_SAVES = 5  # of a running trial's curve
_REFERENCES = ("model.weights", "init_from")  # what they lead to is in the revision, and their text is not


class Ledger:
    def __init__(self, stored: StoredSweep, revision: Revision, on_end: Callable[[Trial], None]) -> None:
        self._stored, self._revision, self._on_end = stored, revision, on_end
        self._sweep, self._space, self._strategy = stored.sweep, stored.sweep.space, stored.sweep.strategy
        self._prunes = self._strategy.prunes(self._space)
        self._queue: deque[Job] = deque()
        self._waiting: defaultdict[str, set[int]] = defaultdict(set)  # a run, and the trials that need it
        self._saved_at: dict[int, float] = {}
        self._references = {
            key: {text for config in self._sweep.examples if isinstance(text := value_at(config, key), str)}
            for key in _REFERENCES
        }
        self.trials = [self._in_todays_terms(trial) for trial in revision.trials()]
        for trial in self.trials:
            if trial.status in ("running", "failed"):
                self._advance(self._save(trial, status="running", reason=None))

    def next_job(self, may_search: bool) -> Job | None:
        """None while there is nothing to start. Trials whose runs are all in the store end on the spot."""
        while True:
            while self._queue:
                job = self._queue.popleft()
                if self.is_needed(job.run):
                    return job
                del self._waiting[job.run]
            proposal = self._propose(may_search)
            if proposal is None:
                return None
            self._advance(self._enter(proposal))

    def put_back(self, job: Job) -> None:
        self._queue.appendleft(job)

    def is_needed(self, run: str) -> bool:
        return bool(self.trials_of(run))

    def trials_of(self, run: str) -> list[Trial]:
        trials = (self.trials[number] for number in sorted(self._waiting.get(run, ())))
        return [trial for trial in trials if trial.status == "running"]

    def record_curve(self, run: str, curve: Curve) -> None:
        for trial in self.trials_of(run):
            if trial.runs[0] != run:
                continue
            trial = self.trials[trial.number] = trial.model_copy(update={"curve": tuple(curve)})
            if self._may_prune(trial) and self._strategy.should_stop(
                self._space, trial, self._search_trials()
            ):
                self._end(trial, "pruned")
            elif time.monotonic() - self._saved_at[trial.number] > _SECONDS_BETWEEN_SAVES:
                self._save(trial)

    def record_outcome(self, job: Job, outcome: Outcome) -> None:
        trials = self.trials_of(job.run)
        del self._waiting[job.run]
        for trial in trials:
            if outcome.kind in ("finished", "stopped"):
                self._advance(trial)
            else:
                self._end(trial, "failed" if outcome.kind == "lost" else outcome.kind, reason=outcome.reason)

    def tables(self) -> list[Study]:
        confirm = self._strategy.confirm
        confirmation = confirmation_table(confirm, self._space, self.trials) if confirm else []
        return self._strategy.tables(self._space, self._search_trials()) + confirmation

    def _in_todays_terms(self, trial: Trial) -> Trial:
        """Its config must equal a new proposal's, though a hub was renamed or an upgrade added an option."""
        names = [name for name, hub in self._stored.hubs.items() if hub.fingerprint == trial.hub]
        hub = trial.config["hub"] if trial.config["hub"] in names else names[0]
        config = self._space.change({**trial.config, "hub": hub}, {})
        return trial.model_copy(update={"config": self._with_todays_references(config, trial)})

    def _with_todays_references(self, config: Json, trial: Trial) -> Json:
        """Weights may have moved, or be named another way. The right ones give the trial's own runs."""
        stale = {
            key: now
            for key, now in self._references.items()
            if isinstance(text := value_at(config, key), str) and text not in now
        }
        for values in product(*stale.values()) if stale else ():
            candidate = self._space.change(config, dict(zip(stale, values, strict=True)))
            with suppress(InputError):
                if tuple(job.run for job in self._stored.jobs(candidate, trial.seeds)) == trial.runs:
                    return candidate
        return config

    def _search_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.confirms is None]

    def _may_prune(self, trial: Trial) -> bool:
        return self._prunes and trial.confirms is None

    def _propose(self, may_search: bool) -> Proposal | None:
        searched = self._search_trials()
        if may_search and len(searched) < self._sweep.trial_limit:
            proposal = self._strategy.propose(self._space, searched)
            if proposal:
                return proposal
        if self._strategy.confirm and not any(trial.status == "running" for trial in searched):
            return propose_confirmation(self._strategy.confirm, self._space, self.trials)
        return None

    def _enter(self, proposal: Proposal) -> Trial:
        trial = Trial(
            number=len(self.trials),
            config=proposal.config,
            hub=self._stored.hubs[proposal.config["hub"]].fingerprint,
            seeds=proposal.seeds or self._space.seeds,
            runs=(),
            confirms=proposal.confirms,
            drawn=proposal.drawn,
        )
        self.trials.append(trial)
        return trial

    def _advance(self, trial: Trial) -> None:
        """Queue the runs that the trial can start now, or complete it."""
        try:
            jobs = self._stored.jobs(trial.config, trial.seeds, f"{self._revision} trial {trial.number}")
        except InputError as error:  # values that do not go together, or weights that cannot be had
            self._end(trial, "infeasible" if isinstance(error, OptionError) else "failed", reason=str(error))
            return
        store = self._stored.store
        records = [find_run(store, job.run) for job in jobs]
        changes: dict[str, Any] = {"runs": tuple(job.run for job in jobs)}
        if (first := records[0]) and len(trial.curve) != first.epochs:
            history = History.read(store, first.file("history.json"))
            changes["curve"] = tuple(epoch.val[first.objective] for epoch in history.epochs)
        if all(records):
            self._end(trial, "completed", scores=self._mean_scores(list(filter(None, records))), **changes)
            return
        self._save(trial, **changes)
        missing = [job for job, record in zip(jobs, records, strict=True) if record is None]
        for job in missing[:1] if self._may_prune(trial) and not first else missing:
            if job.run not in self._waiting:
                self._queue.append(job)
            self._waiting[job.run].add(trial.number)

    def _mean_scores(self, records: list[RunRecord]) -> dict[str, float | None]:
        scores: dict[str, float | None] = records[0].cost.model_dump()
        for name in self._space.objectives:
            if name not in scores:
                scores[name] = mean_score(record.val[name] for record in records)
        return scores

    def _end(self, trial: Trial, status: Status, **changes: Any) -> None:
        self._on_end(self._save(trial, status=status, **changes))

    def _save(self, trial: Trial, **changes: Any) -> Trial:
        trial = self.trials[trial.number] = trial.model_copy(update=changes)
        self._revision.save_trial(trial)
        self._saved_at[trial.number] = time.monotonic()
        return trial
