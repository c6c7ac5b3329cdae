"""`drsweep explain`."""

from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import ForceOption, StoreOption, SweepArgument
from drsweep.text import one_line


def explain(
    sweep: SweepArgument,
    trial: Annotated[int | None, typer.Option(metavar="N", help="This trial instead of the winner.")] = None,
    mistakes: Annotated[int, typer.Option(metavar="N", help="How many of the worst mistakes.")] = 9,
    typical: Annotated[int, typer.Option(metavar="N", help="How many typical photos of each grade.")] = 3,
    test: Annotated[bool, typer.Option("--test", help="Test photos instead of validation photos.")] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: SWEEP-explained.html.")
    ] = None,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Show the winner's worst mistakes and typical photos, with heat maps. The page holds patients' photos.

    Example: drsweep explain cct --output maps.html
    """
    from drsweep.commands.explain import explain

    done = explain(
        sweep,
        trial=trial,
        mistakes=mistakes,
        typical=typical,
        test=test,
        output=output,
        force=force,
        store=store,
    )
    typer.echo(
        f"Wrote {one_line(str(done.page))} for trial {done.trial} of {done.revision}. "
        "It holds patients' photos: keep it like the data.",
        err=True,
    )
