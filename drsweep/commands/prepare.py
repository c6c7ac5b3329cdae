"""`prepare`: build a hub."""

import os
from typing import TYPE_CHECKING

from drsweep.backends import open_backend
from drsweep.backends.base import Backend
from drsweep.commands.context import Context, Overrides, Place, assignments, context_of
from drsweep.commands.dispatch import run_or_submit
from drsweep.config.hub_file import HubFile, open_hub
from drsweep.console import TerminalProgress
from drsweep.errors import InputError
from drsweep.hub.build.stages import run_stages
from drsweep.hub.plan import HubPlan, MissingDatasets, note_cautions, plan_hub
from drsweep.hub.recall import mark_as_latest
from drsweep.plugins.hubs import carrying_plugins
from drsweep.store.hubs import HubRecord, HubSummary
from drsweep.store.records import Part

if TYPE_CHECKING:
    from drsweep.config.sweep import Sweep


class Prepared(Part):
    """A hub that is in the store."""

    hub: HubSummary
    store: str
    is_new: bool


def prepare(
    hub: Place,
    *,
    store: Place | None = None,
    data: Place | None = None,
    address: str | None = None,
    set: Overrides = None,
    dry_run: bool = False,
) -> Prepared | HubPlan | None:
    """Build a hub: deduplicate, split, preprocess and augment its photos.

    Args:
        hub: A hub file, a bundled one's name, or a folder of photos, whose inferred file is printed.
        store: The folder or s3:// prefix that holds results.
        data: The folder or s3:// prefix that holds the datasets.
        address: A Ray cluster, or `inline` for this process.
        set: Dotted keys of the file to change, with their values.
        dry_run: Read the labels, and give the rows and the disk space of a hub that the store lacks.

    Example:
        drsweep.prepare("merged", data="~/datasets", set={"only": "aptos,idrid"})
    """
    with TerminalProgress() as progress:
        context = context_of(store, data, address, progress)
        file = open_hub(os.fspath(hub), overrides=assignments(set), store=context.store)
        if file.inferred:
            print(file.inferred, end="", flush=True)  # before a long build, which it may show to be wrong
        if file.record:
            note_cautions(file.record, progress)
        elif not dry_run:
            return run_or_submit(_prepare, context, {"file": file}, lambda job: {"file": file.packed_in(job)})
        found = file.record or plan_hub(file.spec, context.data, context.store, progress)
    return (
        found
        if isinstance(found, HubPlan)
        else Prepared(hub=found.summary, store=context.store.url, is_new=False)
    )


def _prepare(context: Context, file: HubFile) -> Prepared:
    store = context.store
    found = plan_hub(file.spec, context.data, store, context.progress)
    with open_backend(context.address, context.progress) as backend:
        if isinstance(found, HubPlan):
            store.check_writable()
            backend.check_shared(store, context.data)
        else:
            mark_as_latest(file.spec, found, store)
        summary = built(found, context, backend).summary
    return Prepared(hub=summary, store=store.url, is_new=isinstance(found, HubPlan))


def plan_hubs(sweep: "Sweep", context: Context) -> dict[str, HubRecord | HubPlan]:
    """Each hub of the sweep: its record if the store has it whole, or else the plan to build it."""
    from drsweep.config.shareable import shareable_command

    try:
        return {
            name: sweep.stored_hubs.get(name) or plan_hub(spec, context.data, context.store, context.progress)
            for name, spec in sweep.hubs.items()
        }
    except MissingDatasets as error:
        now = shareable_command(sweep, trying_out=True)
        raise InputError(f"{error}\n\nThis runs now, on synthetic photos:\n  {now}") from None


def built(hub: HubRecord | HubPlan, context: Context, backend: Backend) -> HubRecord:
    if isinstance(hub, HubRecord):
        return hub
    run_tasks = carrying_plugins(backend.run_tasks, hub.spec, context.store)
    return run_stages(hub, context.store, run_tasks, context.progress)
