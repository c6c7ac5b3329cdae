"""Training one trial in the calling process, without Ray, so that a debugger can reach it."""

import torch

from drsweep.backends.inline import InlineBackend
from drsweep.commands.context import Context
from drsweep.commands.prepare import built, plan_hubs
from drsweep.config.parse import OptionError
from drsweep.config.sweep import Sweep
from drsweep.errors import InputError
from drsweep.options import Config
from drsweep.runs.attempt import epoch_line
from drsweep.runs.worker import load_splits, new_trainer
from drsweep.scheduling.identity import StoredSweep
from drsweep.store import Store
from drsweep.store.runs import find_run
from drsweep.store.sweeps import find_trial, launched_last, revisions_of


def debug_trial(sweep: Sweep, number: int, context: Context) -> None:
    """Train from the first epoch, with the plug-ins as they are now. No result is stored."""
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
    """The config, the seeds, and which of the runs: the first that has not finished.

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
