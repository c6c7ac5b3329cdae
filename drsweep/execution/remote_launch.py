"""A launch whose driver runs on the cluster, so that the laptop may disconnect."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from drsweep.config.shareable import shareable_command, with_files_replaced
from drsweep.config.sweep import Sweep
from drsweep.errors import InputError
from drsweep.execution.launch import ACCEPTED
from drsweep.execution.submit import new_parcel, run_as_job
from drsweep.progress import Progress
from drsweep.store import Store, open_store
from drsweep.store.local import LocalStore


def launch_as_job(
    sweep: Sweep, store: Store, data: str | None, address: str, detach: bool, progress: Progress
) -> int | None:
    """The job's exit code, or None if it was left running."""
    with new_parcel() as parcel, location_arguments(store, data) as locations:
        document = with_files_replaced(sweep, sweep.document, parcel.add)
        (parcel.folder / "sweep.yaml").write_text(json.dumps(document))
        arguments = ["launch", "sweep.yaml", *locations, "--submitted-as", shareable_command(sweep)]
        arguments += [f"--set=hub.{override}" for override in sweep.hub_overrides]
        arguments += ["--smoke"] if sweep.smoke else []
        return run_as_job(
            address,
            sweep.name,
            arguments,
            parcel,
            progress,
            lambda line: detach and line.startswith(ACCEPTED),
        )


@contextmanager
def location_arguments(store: Store, data: str | None) -> Iterator[list[str]]:
    """`--store` and `--data` for a job. With a folder as the store, the job must prove that it sees ours."""
    arguments = ["--store", store.url, *(["--data", open_store(data).url] if data else [])]
    if not isinstance(store, LocalStore):
        yield arguments
        return
    store.check_writable()
    probe = f"probe-{uuid.uuid4().hex}"
    store.write(probe, b"")
    try:
        yield [*arguments, "--probe", probe]
    finally:
        store.delete(probe)


def check_probe(store: Store, probe: str | None) -> None:
    if probe and not store.exists(probe):
        raise InputError(
            f"The cluster cannot see the store {store}. Use an s3:// prefix, or a shared file system."
        )
