"""`drsweep status` and `drsweep stop`."""

from typing import Annotated

import typer

from drsweep.cli.common import StoreOption, print_table
from drsweep.text import size_text


def status(store: StoreOption = None) -> None:
    """List the store's sweeps and their revisions with their sizes, from any machine that sees it.

    Example: drsweep status --store s3://bucket/lab
    """
    from drsweep.commands.context import store_of
    from drsweep.commands.status import overview, sizes_by_kind
    from drsweep.store.inventory import StoreListing

    listing = StoreListing(store_of(store))
    if rows := overview(listing):
        print_table(rows)
    else:
        typer.echo(f"The store {listing.store} holds no sweeps.")
    if sizes := {kind: size for kind, size in sizes_by_kind(listing).items() if size}:
        parts = ", ".join(f"{kind} {size_text(size)}" for kind, size in sizes.items())
        typer.echo(f"\nIn all {size_text(sum(sizes.values()))}: {parts}.", err=True)


def stop(
    sweep: Annotated[str, typer.Argument(help="A sweep's name or file.")],
    store: StoreOption = None,
) -> None:
    """End a running sweep and free its workers. Its runs keep their checkpoints, and `launch` goes on.

    Example: drsweep stop cct --store s3://bucket/lab
    """
    from drsweep.commands.status import stop

    was_running = stop(sweep, store=store)
    typer.echo(
        f"{sweep} has stopped. Launch it again to go on." if was_running else f"{sweep} is not running."
    )
