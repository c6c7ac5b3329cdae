"""Training one trial in the calling process, without Ray, so that a debugger can reach it."""

import torch

from drsweep.config.parse import OptionError
from drsweep.config.sweep import Sweep
from drsweep.errors import InputError
from drsweep.execution.attempt import epoch_line
from drsweep.execution.identity import StoredSweep
from drsweep.execution.launch import plan_hubs
from drsweep.execution.worker import load_splits, new_trainer
from drsweep.hub.plan import HubPlan
from drsweep.options import Json
from drsweep.progress import Progress
from drsweep.results.inspection import find_trial
from drsweep.store import Store
from drsweep.store.runs import find_run
from drsweep.store.sweeps import launched_last, revisions_of


def debug_trial(sweep: Sweep, number: int, store: Store, data: str | None, progress: Progress) -> None:
    """From its first epoch, with the plug-ins as they are now. No result is stored, and errors are raised."""
    hubs = {}
    for name, hub in plan_hubs(sweep, store, data, progress).items():
        if isinstance(hub, HubPlan):
            raise InputError(
                f"--debug: the hub {name} is not built, which takes Ray. Run `drsweep prepare` first."
            )
        hubs[name] = hub.summary
    config, seeds, place = _what_to_run(sweep, number, store)
    if (hub_name := sweep.hub_of(config)) not in hubs:
        raise InputError(
            f"--trial {number} ran on the hub {hub_name}. Name it with --hub, as that launch did."
        )
    try:
        jobs = StoredSweep(sweep, store, hubs).jobs(config, seeds, f"Trial {number}")
    except OptionError as error:
        raise InputError(f"--trial {number}: {error}") from None
    job = jobs[min(place, len(jobs) - 1)]
    progress.note(f"{job.title}, in this process. Nothing is stored.")
    torch.set_num_threads(sweep.file.resources.cpus)
    device = torch.device("cuda" if torch.cuda.is_available() and sweep.file.resources.gpus != 0 else "cpu")
    trainer = new_trainer(job, load_splits(job), device)
    while not trainer.finished:
        progress.note(epoch_line(trainer.run_epoch(), job.objective))
    progress.note(f"It finished. The best epoch is {trainer.result().best_epoch}.")


def _what_to_run(sweep: Sweep, number: int, store: Store) -> tuple[Json, tuple[int, ...], int]:
    """The config, the seeds, and which of the runs: the first that has not finished.

    The trial is that of the last launch, since adding a breakpoint to a plug-in would start a new revision.
    """
    if revisions := revisions_of(store, sweep.name):
        trial = find_trial(launched_last(revisions), number)
        unfinished = (place for place, run in enumerate(trial.runs) if not find_run(store, run))
        return trial.config, trial.seeds, next(unfinished, 0)
    foreseen = sweep.strategy.foreseen(sweep.space)
    if number >= len(foreseen):
        raise InputError(
            f"--trial {number}: before the first launch, only 0 to {len(foreseen) - 1} are known."
        )
    return foreseen[number], sweep.space.seeds, 0
