"""`drsweep init` and `drsweep doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import AddressOption, DataOption, StoreOption

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def init(
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to put them.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace schemas that were edited.")] = False,
) -> None:
    """Copy the bundled sweep and hub files to edit, with JSON Schemas. Files that are there stay as they are.

    Example: drsweep init --output my-study
    """
    from drsweep.commands.init import init

    for folder, (copied, kept) in init(output=output, force=force).items():
        typer.echo(f"{folder}: {copied} files copied, {kept} already there")


def doctor(
    data: DataOption = None,
    store: StoreOption = None,
    address: AddressOption = None,
    train: Annotated[
        bool, typer.Option("--train", help="Also prove each device, by training every family on it.")
    ] = False,
) -> None:
    """Check the store, the datasets, the cluster, its GPUs, versions and cache space.

    Example: drsweep doctor --address http://127.0.0.1:8265 --store s3://bucket/lab
    """
    from drsweep.commands.doctor import doctor

    findings = doctor(data=data, store=store, address=address, train=train)
    for finding in findings:
        verdict = typer.style(f"{finding.verdict:8}", fg=_COLOURS[finding.verdict])
        typer.echo(f"{verdict} {finding.subject:12} {finding.text}")
    raise typer.Exit(int(any(finding.verdict == "problem" for finding in findings)))
