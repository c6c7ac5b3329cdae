"""`drsweep clean` and `drsweep delete`."""

from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import StoreOption
from drsweep.text import printable, size_text

if TYPE_CHECKING:
    from drsweep.store.removal import Removal

_DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and remove nothing.")]
_Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


def clean(
    pruned: Annotated[
        bool,
        typer.Option("--pruned", help="Also remove pruned trials' checkpoints, and states for more epochs."),
    ] = False,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Also remove the weights outside each revision's best N trials."
        ),
    ] = None,
    dry_run: _DryRun = False,
    yes: _Yes = False,
    store: StoreOption = None,
) -> None:
    """Free space: remove the runs, hubs and weights that no sweep needs. It lists them, and asks.

    Example: drsweep clean --pruned --top 3
    """
    from drsweep.commands.clean import clean

    _print(clean(pruned=pruned, top=top, dry_run=dry_run, yes=yes, store=store), dry_run, yes)


def delete(
    sweep: Annotated[
        str, typer.Argument(help="A name or a sweep's file, or NAME@REVISION for one revision.")
    ],
    dry_run: _DryRun = False,
    yes: _Yes = False,
    store: StoreOption = None,
) -> None:
    """Remove a sweep or a revision, with the runs that nothing else needs. It lists them, and asks.

    Example: drsweep delete cct@1
    """
    from drsweep.commands.clean import delete

    _print(delete(sweep, dry_run=dry_run, yes=yes, store=store), dry_run, yes)


def _print(removal: "Removal", dry_run: bool, yes: bool) -> None:
    was_shown = removal.items and not (dry_run or yes)
    if not was_shown and str(removal):
        typer.echo(printable(str(removal)))
    if removal.items:
        typer.echo(f"{'This would free' if dry_run else 'Freed'} {size_text(removal.size)}.")
    else:
        typer.echo(f"There is nothing to remove from {removal.store}.")
