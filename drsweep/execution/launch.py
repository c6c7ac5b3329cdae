"""A launch from start to end: check, build the hubs, run the trials, leave the leaderboard in the store."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from drsweep.config.shareable import shareable_command
from drsweep.config.sweep import Sweep
from drsweep.errors import DrsweepError, InputError
from drsweep.execution.cluster import INLINE, connect
from drsweep.execution.coordinator import Coordinator
from drsweep.execution.halt import Halt
from drsweep.execution.identity import StoredSweep
from drsweep.execution.job import Allocation
from drsweep.execution.pretrained import store_pretrained
from drsweep.execution.revisions import choose_revision
from drsweep.hub.plan import HubPlan, MissingDatasets, mark_as_latest, plan_hub
from drsweep.progress import Progress
from drsweep.results.board import Leaderboard
from drsweep.results.exports import render
from drsweep.results.leaderboard import build_leaderboard
from drsweep.results.wording import counted
from drsweep.store import Store
from drsweep.store.hubs import HubRecord
from drsweep.store.leases import hold_lease
from drsweep.store.local import LocalStore
from drsweep.store.sweeps import Revision, Trial

ACCEPTED = "The cluster can run this sweep"
"""A launch that was submitted as a job can no longer be refused once it has said this."""


@dataclass(frozen=True)
class Launched:
    revision: Revision
    board: Leaderboard
    failed: list[Trial]
    stopped_by: str | None

    def raise_if_unfinished(self) -> None:
        if self.stopped_by:
            raise DrsweepError(f"Stopped by {self.stopped_by}. Launch again to go on.")
        if self.failed:
            raise DrsweepError(
                f"{counted(len(self.failed), 'trial')} failed. `drsweep show {self.revision} "
                f"{self.failed[0].number}` gives the traceback. Each launch tries failed trials again."
            )
        if not any(entry.completed for entry in self.board.entries):
            raise DrsweepError(f"{self.revision} has no completed trial, so it has no result.")


def launch(sweep: Sweep, store: Store, data: str | None, address: str | None, progress: Progress) -> Launched:
    hubs = plan_hubs(sweep, store, data, progress)
    store.check_writable()
    for name, hub in hubs.items():
        if isinstance(hub, HubRecord) and name not in sweep.stored_hubs:
            mark_as_latest(sweep.hubs[name], hub, store)
    models = [sweep.run_config(config).model for config in sweep.examples]
    for model in {model.pretrained_weights(): model for model in models}.values():
        store_pretrained(model, store, sweep.path.parent)
    halt = Halt()
    with (
        hold_lease(store, sweep.name, halt.request, progress.note),
        ExitStack() as on_exit,
        _interruptible(halt),
    ):
        ready = {name: hub.summary for name, hub in hubs.items() if isinstance(hub, HubRecord)}
        stored = StoredSweep(sweep, store, ready) if len(ready) == len(hubs) else None
        choice, allocation = stored and choose_revision(stored), None
        # A revision that is in the store may be finished, and then needs no cluster.
        if choice is None or choice.is_new:
            allocation = on_exit.enter_context(
                _cluster(sweep, store, None if stored else data, address, progress)
            )
        stored = stored or StoredSweep(
            sweep, store, {name: built(hub, store, progress).summary for name, hub in hubs.items()}
        )
        choice = choice or choose_revision(stored)
        progress.note(f"Sweep {choice.revision}: up to {counted(sweep.planned_trials, 'trial')}, in {store}")
        coordinator = Coordinator(stored, choice, halt, progress)
        revision = coordinator.revision
        if coordinator.has_work():
            allocation = allocation or on_exit.enter_context(_cluster(sweep, store, None, address, progress))
            _run_trials(coordinator, allocation, address)
        else:
            progress.note("Nothing is left to train.")
            coordinator.save_state(ended=True)
    if (state := revision.state()) and state.phase == "out of time":
        progress.note(
            f"max_time ended the search after {len(coordinator.trials)} of {state.planned_trials} trials. "
            "Raise it and launch again to go on."
        )
    board = build_leaderboard([revision])
    store.write(revision.key("leaderboard.csv"), render(board, "csv"))
    return Launched(
        revision, board, [trial for trial in coordinator.trials if trial.status == "failed"], halt.reason
    )


def plan_hubs(
    sweep: Sweep, store: Store, data: str | None, progress: Progress
) -> dict[str, HubRecord | HubPlan]:
    try:
        return {
            name: sweep.stored_hubs.get(name) or plan_hub(spec, data, store, progress)
            for name, spec in sweep.hubs.items()
        }
    except MissingDatasets as error:
        now = shareable_command(sweep, trying_out=True)
        raise InputError(f"{error}\n\nThis runs now, on synthetic photos:\n  {now}") from None


def built(hub: HubRecord | HubPlan, store: Store, progress: Progress) -> HubRecord:
    if isinstance(hub, HubRecord):
        return hub
    from drsweep.hub.build import build_hub

    return build_hub(hub, store, progress)


@contextmanager
def _cluster(
    sweep: Sweep, store: Store, data: str | None, address: str | None, progress: Progress
) -> Iterator[Allocation]:
    if address == INLINE:
        from drsweep.execution.inline import allocate_here

        yield allocate_here(sweep.file.resources, sweep.smoke)
        return
    with connect(address, progress):
        from drsweep.execution.capacity import allocate, possible_nodes, present_nodes, workers_that_fit
        from drsweep.execution.visibility import check_shared

        present = present_nodes()
        share = allocate(sweep.file.resources, possible_nodes() or present, shrink=sweep.smoke)
        must_grow = workers_that_fit(present, share.cpus, share.gpus) < share.workers
        each = f"{share.workers} × ({share.cpus} CPU, {share.gpus:g} GPU)"
        if must_grow:
            progress.note(f"Waiting for the autoscaler to add nodes: a run needs {each}.")
        worker = {"num_cpus": share.cpus, "num_gpus": share.gpus}
        check_shared(store, data, worker if must_grow and isinstance(store, LocalStore) else None)
        progress.note(f"{ACCEPTED}: up to {share.parallel} at once, each on {each}.")
        yield share


def _run_trials(coordinator: Coordinator, allocation: Allocation, address: str | None) -> None:
    if address == INLINE:
        from drsweep.execution.inline import run_in_turn as run
    else:
        from drsweep.execution.tuning import run_on_tune as run

    with coordinator.halt.gently():
        coordinator.save_state()
        run(coordinator, allocation)
        coordinator.save_state(ended=True)


@contextmanager
def _interruptible(halt: Halt) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise DrsweepError(f"Stopped by {halt.reason or 'Ctrl-C'}. Launch again to go on.") from None
