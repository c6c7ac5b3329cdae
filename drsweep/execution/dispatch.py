"""Where a launch's driver runs: in this process, or as a job, so that a laptop may disconnect."""

import json

from drsweep.config.plugins import PLUGINS
from drsweep.config.shareable import document_for_job, shareable_command
from drsweep.config.sweep import Sweep
from drsweep.execution.cluster import is_job_address
from drsweep.execution.launch import ACCEPTED, Launched, launch
from drsweep.execution.submit import location_arguments, new_parcel, raise_for, run_as_job
from drsweep.progress import Progress
from drsweep.results.leaderboard import build_leaderboard
from drsweep.store import Store, open_store
from drsweep.store.sweeps import find_revision


def store_for(sweep: Sweep, url: str) -> Store:
    """Smoke tests get a store of their own inside the real one."""
    is_apart = sweep.smoke and not sweep.typed.submitted_as  # a job is given that store already
    return open_store(f"{url.rstrip('/')}/smoke" if is_apart else url)


def run_sweep(
    sweep: Sweep, store: Store, data: str | None, address: str | None, progress: Progress
) -> Launched:
    if not is_job_address(address):
        return launch(sweep, store, data, address, progress)
    submit_sweep(sweep, store, data, address, progress, detach=False)
    revision = find_revision(store, sweep.name)
    return Launched(revision, build_leaderboard([revision]), failed=[], stopped_by=None)


def submit_sweep(
    sweep: Sweep, store: Store, data: str | None, address: str, progress: Progress, detach: bool
) -> None:
    """Returns when the job has succeeded or, with `detach`, can no longer be refused."""
    with new_parcel() as parcel, location_arguments(store, data) as locations:
        document = document_for_job(sweep, lambda path: PLUGINS.option_naming(path) or parcel.add(path))
        for plugin in sweep.plugins:  # as they were checked, whatever has been edited since
            plugin.save(open_store(str(parcel.folder)))
            document["plugins"].append(plugin.key)
        parcel.write("sweep.yaml", json.dumps(document, ensure_ascii=False))
        arguments = ["launch", "sweep.yaml", *locations, "--submitted-as", shareable_command(sweep)]
        arguments += [f"--set=hub.{override}" for override in sweep.hub_overrides]
        arguments += ["--smoke"] if sweep.smoke else []
        code = run_as_job(
            address,
            sweep.name,
            arguments,
            parcel,
            progress,
            lambda line: detach and line.startswith(ACCEPTED),
        )
    raise_for(code)
