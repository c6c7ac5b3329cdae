"""`launch`: check a sweep, build its hubs, train its trials, and leave its leaderboard in the store."""

import os
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch
from pydantic import Field, InstanceOf

from drsweep.backends import INLINE, open_backend
from drsweep.backends.inline import InlineBackend
from drsweep.commands.context import Context, Overrides, Place, assignments, context_of
from drsweep.commands.dispatch import run_or_submit
from drsweep.commands.dry_run import Plan, describe_launch
from drsweep.commands.final_model import check_export, export_notes, with_exported_winner
from drsweep.commands.prepare import built, plan_hubs
from drsweep.config.parse import OptionError
from drsweep.config.shareable import packed_for_job
from drsweep.config.sweep import Request, Sweep, load_sweep
from drsweep.console import TerminalProgress
from drsweep.errors import DrsweepError, InputError
from drsweep.hub.load import require_shards
from drsweep.hub.recall import mark_as_latest
from drsweep.options import Config
from drsweep.results.exports import render
from drsweep.results.leaderboard.board import Leaderboard, winners
from drsweep.results.leaderboard.build import build_leaderboard, rank_trials
from drsweep.runs.attempt import epoch_line
from drsweep.runs.pretrained import store_pretrained
from drsweep.runs.rehearsal import runs_per_gpu
from drsweep.runs.worker import load_splits, new_trainer
from drsweep.scheduling.coordinator import Coordinator
from drsweep.scheduling.halt import Halt
from drsweep.scheduling.identity import StoredSweep
from drsweep.scheduling.revisions import choose_revision
from drsweep.store import Store, open_store
from drsweep.store.hubs import HubRecord, read_hub
from drsweep.store.leases import hold_lease
from drsweep.store.records import Part
from drsweep.store.runs import ask_for_weights, find_run
from drsweep.store.sweeps import Revision, find_revision, find_trial, launched_last, revisions_of
from drsweep.text import counted


class Unfinished(DrsweepError):
    """A launch was stopped, or has failed trials or no result. `board` holds what has finished."""

    def __init__(self, message: str, board: Leaderboard) -> None:
        super().__init__(message)
        self.board = board


class _Launched(Part):
    revision: str
    problem: str | None
    board: Any = Field(None, exclude=True)


def launch(
    sweep: Place,
    *,
    hub: Place | None = None,
    data: Place | None = None,
    store: Place | None = None,
    address: str | None = None,
    name: str | None = None,
    set: Overrides = None,
    dry_run: bool = False,
    smoke: bool = False,
    detach: bool = False,
    trial: int | None = None,
    debug: bool = False,
) -> Leaderboard | Plan | None:
    """Build the hub if it is missing, run the sweep, and give its leaderboard. Launch again to resume.

    Args:
        sweep: A sweep file, or a bundled one's name.
        hub: Train on this hub instead: a hub file, a bundled name, a folder of photos or a fingerprint.
        data: The folder or s3:// prefix that holds the datasets.
        store: The folder or s3:// prefix that holds results.
        address: A Ray cluster, or `inline` for this process.
        name: Store the sweep under this name.
        set: Dotted keys of the file to change, with their values.
        dry_run: Check the file, and give the plan with its time and disk space.
        smoke: Run a miniature on synthetic photos, in a store of its own.
        detach: Leave as soon as the cluster has accepted the job.
        trial: The trial for `debug`.
        debug: Train that trial in this process, for a debugger, and store nothing.

    Example:
        drsweep.launch("cct", hub="retinamnist", set={"search.trials": 12})
    """
    if debug != (trial is not None):
        raise InputError("--debug and --trial N go together: they run that one trial in this process.")
    with TerminalProgress() as progress:
        context = context_of(store, data, address, progress)
        named_hub = os.fspath(hub) if hub else None
        loaded = load_sweep(
            Request(os.fspath(sweep), assignments(set), named_hub, name, smoke, store=context.store.url)
        )
        for text in (*loaded.notes, *export_notes(loaded)):
            progress.note(text)
        check_export(loaded)
        if smoke:
            is_alone = loaded.file.resources.workers == 1 and not context.address
            smoke_store = open_store(f"{context.store.url.rstrip('/')}/smoke")
            context = replace(context, store=smoke_store, address=INLINE if is_alone else context.address)
        if dry_run:
            return describe_launch(loaded, context)
        if trial is not None:
            _debug_trial(loaded, trial, context)
            return None
        launched = run_or_submit(
            _launch, context, {"sweep": loaded}, lambda job: {"sweep": packed_for_job(loaded, job)}, detach
        )
        if launched is None:
            watch = f"drsweep show {loaded.name} --follow --store {context.store}"
            progress.note(f"The job goes on. Watch it with `{watch}`.")
            if loaded.file.export:
                progress.note("When it has ended, launch again without --detach to export the winner.")
            return None
        board: Leaderboard = launched.board or build_leaderboard(
            [find_revision(context.store, launched.revision)]
        )
        if launched.problem:
            raise Unfinished(launched.problem, board)
        return with_exported_winner(board, loaded, context)


def _launch(context: Context, sweep: Request | InstanceOf[Sweep]) -> _Launched:
    """Do the driver's work. A job gets the request, as it must load the plug-ins itself."""
    loaded, halt = sweep if isinstance(sweep, Sweep) else load_sweep(sweep), Halt()
    try:
        with halt.on_signals():
            coordinator = _train(loaded, context, halt)
            while not halt.reason and _ask_for_winners_weights(coordinator.revision):
                context.progress.note(
                    "`drsweep clean` has removed the winner's weights, so it is trained again."
                )
                coordinator = _train(loaded, context, halt)
    except KeyboardInterrupt:
        raise DrsweepError(halt.message) from None
    revision, trials = coordinator.revision, coordinator.trials
    if (state := revision.state()) and state.phase == "out of time":
        context.progress.note(
            f"max_time ended the search after {len(trials)} of {state.planned_trials} trials. "
            "Raise it and launch again to go on."
        )
    board = build_leaderboard([revision])
    context.store.write(revision.key("leaderboard.csv"), render(board, "csv"))
    problem = None
    if halt.reason:
        problem = halt.message
    elif failed := [trial for trial in trials if trial.status == "failed"]:
        problem = (
            f"{counted(len(failed), 'trial')} failed. `drsweep show {revision} {failed[0].number}` gives the "
            "traceback. Each launch tries failed trials again."
        )
    elif not any(trial.status == "completed" for trial in trials):
        problem = f"{revision} has no completed trial, so it has no result."
    return _Launched(revision=str(revision), problem=problem, board=board)


def _ask_for_winners_weights(revision: Revision) -> int:
    board = rank_trials([revision])
    return ask_for_weights(
        revision.store, [run for each in winners(board.entries, board.tables) for run in each.runs]
    )


def _train(sweep: Sweep, context: Context, halt: Halt) -> Coordinator:
    store, progress = context.store, context.progress
    hubs = plan_hubs(sweep, context)
    store.check_writable()
    ready = {name: hub for name, hub in hubs.items() if isinstance(hub, HubRecord)}
    for name in ready.keys() - sweep.stored_hubs.keys():
        mark_as_latest(sweep.hubs[name], ready[name], store)
    models = [sweep.run_config(config).model for config in sweep.examples]
    for model in {model.pretrained_weights(): model for model in models}.values():
        store_pretrained(model, store, sweep.path.parent, progress.note)
    with (
        hold_lease(store, sweep.name, halt.request, progress),
        open_backend(context.address, progress) as backend,
    ):
        sharing = partial(runs_per_gpu, map(sweep.run_config, sweep.examples))
        allocate = cache(partial(backend.allocate, sweep.file.resources, store, sweep.smoke, sharing))
        if len(ready) < len(hubs):
            allocate()
            backend.check_shared(store, context.data)
            progress.accepted()
        summaries = {name: built(hub, context, backend).summary for name, hub in hubs.items()}
        stored = StoredSweep(sweep, store, summaries)
        choice = choose_revision(stored)
        if choice.is_new:  # nothing is stored for a cluster that cannot run it, and a finished one needs none
            allocate()
        progress.note(f"Sweep {choice.revision}: up to {counted(sweep.planned_trials, 'trial')}, in {store}")
        coordinator = Coordinator(stored, choice, halt, progress)
        if not coordinator.has_work():
            progress.note("Nothing is left to train.")
            coordinator.save_state(ended=True)
            return coordinator
        for summary in summaries.values():
            require_shards(store, read_hub(store, summary.fingerprint), progress)
        allocation = allocate()
        if context.holder:
            context.holder.narrow_to(str(coordinator.revision))
        progress.accepted()
        halt.be_gentle()
        coordinator.save_state()
        backend.train(coordinator, allocation)
        coordinator.save_state(ended=True)
    return coordinator


def _debug_trial(sweep: Sweep, number: int, context: Context) -> None:
    """Train one trial in this process, from its first epoch and with today's plug-ins. Nothing is stored."""
    store, progress = context.store, context.progress
    hubs = {
        name: built(hub, context, InlineBackend()).summary for name, hub in plan_hubs(sweep, context).items()
    }
    config, seeds, place = _what_to_run(sweep, number, store)
    if (hub_name := sweep.hub_of(config)) not in hubs:
        raise InputError(
            f"--trial {number} ran on the hub {hub_name}. Name it with --hub, as that launch did."
        )
    try:
        specs = StoredSweep(sweep, store, hubs).runs_of(config, seeds, f"Trial {number}")
    except OptionError as error:
        raise InputError(f"--trial {number}: {error}") from None
    spec = specs[min(place, len(specs) - 1)]
    progress.note(f"{spec.title}, in this process. Nothing is stored.")
    allocation = InlineBackend().allocate(sweep.file.resources, store, shrink=True)
    torch.set_num_threads(allocation.cpus)
    trainer = new_trainer(spec, load_splits(spec), torch.device("cuda" if allocation.gpus else "cpu"))
    while not trainer.finished:
        progress.note(epoch_line(trainer.run_epoch(), spec.objective))
    progress.note(f"It finished. The best epoch is {trainer.result().best_epoch}.")


def _what_to_run(sweep: Sweep, number: int, store: Store) -> tuple[Config, tuple[int, ...], int]:
    """Return the trial's config, its seeds, and the place of its first run that has not finished.

    The trial is that of the last launch, since adding a breakpoint to a plug-in would start a new revision.
    """
    if revisions := revisions_of(store, sweep.name):
        trial = find_trial(launched_last(revisions), number)
        unfinished = (place for place, run in enumerate(trial.runs) if not find_run(store, run))
        return trial.config, trial.seeds, next(unfinished, 0)
    planned_configs = sweep.strategy.planned_configs(sweep.space)
    if number >= len(planned_configs):
        raise InputError(
            f"--trial {number}: before the first launch, only 0 to {len(planned_configs) - 1} are known."
        )
    return planned_configs[number], sweep.space.seeds, 0
