"""`drsweep status` and `drsweep stop`."""

from typing import Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.output import print_table
from drsweep.store import open_store


def status(store_url: StoreOption = DEFAULT_STORE) -> None:
    """List the store's sweeps and their revisions, from any machine that sees it.

    Example: drsweep status --store s3://bucket/lab
    """
    from drsweep.results.overview import overview

    store = open_store(store_url)
    if rows := overview(store):
        print_table(rows)
    else:
        typer.echo(f"The store {store} holds no sweeps.")


def stop(
    sweep: Annotated[str, typer.Argument(help="A sweep's name or file.")],
    store_url: StoreOption = DEFAULT_STORE,
) -> None:
    """End a running sweep and free its workers. Its runs keep their checkpoints, and `launch` goes on.

    Example: drsweep stop cct --store s3://bucket/lab
    """
    from drsweep.results.lookup import name_in_file
    from drsweep.store.base import PLAIN_NAME
    from drsweep.store.leases import live_lease, stop_launcher
    from drsweep.store.sweeps import find_revision

    store, name = open_store(store_url), name_in_file(sweep).partition("@")[0]
    if PLAIN_NAME.fullmatch(name) and (lease := live_lease(store, name)):
        typer.echo(f"Asking the launcher on {lease.host} to stop.", err=True)
        stop_launcher(store, name)
        typer.echo(f"{name} has stopped. Launch it again to go on.")
    else:
        typer.echo(f"{find_revision(store, name)} is not running.")
