"""`drsweep init` and `drsweep doctor`."""

import json
from os.path import lexists
from pathlib import Path
from typing import Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, AddressOption, DataOption, ProbeOption, StoreOption
from drsweep.config.bundled import FOLDERS, bundled_files
from drsweep.outputs import check_output, output_file, writing_to
from drsweep.paths import expanded
from drsweep.store import open_store

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def init(
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to put them.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Replace schemas that were edited.")] = False,
) -> None:
    """Copy the bundled sweep and hub files to edit, with JSON Schemas. Files that are there stay as they are.

    Example: drsweep init --output my-study
    """
    from drsweep.config.schema import schema_files

    output = expanded(output)
    schemas = {output / "schemas" / name: text.encode() for name, text in schema_files().items()}
    with writing_to(output):
        # A clone of the user's study has the schemas already, though drsweep wrote them on another machine.
        outdated = [path for path in schemas if not path.is_file() or path.read_bytes() != schemas[path]]
        for path in outdated:
            check_output(path, force)
        for path in outdated:
            with output_file(path, force) as file:
                file.write(schemas[path])
        for folder, schema in zip(FOLDERS, schemas, strict=True):
            (output / folder).mkdir(exist_ok=True)
            files = bundled_files(folder).values()
            new = [path for path in files if not lexists(output / folder / path.name)]
            for path in new:
                pointer = f"# yaml-language-server: $schema=../schemas/{schema.name}\n".encode()
                (output / folder / path.name).write_bytes(pointer + path.read_bytes())
            typer.echo(f"{output / folder}: {len(new)} files copied, {len(files) - len(new)} already there")


def doctor(
    data: DataOption = None,
    store_url: StoreOption = DEFAULT_STORE,
    address: AddressOption = None,
    probe: ProbeOption = None,
    submitter: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Check the store, the datasets, the cluster, its GPUs, versions and cache space.

    Example: drsweep doctor --address http://127.0.0.1:8265 --store s3://bucket/lab
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.execution.cluster import is_job_address
    from drsweep.execution.doctor import examine, versions
    from drsweep.execution.submit import check_probe, location_arguments, new_parcel, run_as_job

    store = open_store(store_url)
    if is_job_address(address):
        with new_parcel() as parcel, location_arguments(store, data) as locations:
            arguments = ["doctor", *locations, "--submitter", json.dumps(versions())]
            code = run_as_job(address, "doctor", arguments, parcel, TerminalProgress(), show=typer.echo)
        raise typer.Exit(code or 0)
    check_probe(store, probe)
    healthy = True
    for finding in examine(store, data, address, json.loads(submitter) if submitter else None):
        verdict = typer.style(f"{finding.verdict:8}", fg=_COLOURS[finding.verdict])
        typer.echo(f"{verdict} {finding.subject:12} {finding.text}")
        healthy &= finding.verdict != "problem"
    raise typer.Exit(0 if healthy else 1)
