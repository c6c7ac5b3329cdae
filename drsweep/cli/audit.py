"""`drsweep audit`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, DataOption, StoreOption
from drsweep.cli.output import ForceOption
from drsweep.cli.prepare import cautions
from drsweep.errors import InputError, suggest
from drsweep.options import Json
from drsweep.text import one_line

if TYPE_CHECKING:
    from drsweep.hub.audit_folder import FolderContents
    from drsweep.hub.photos import Photo
    from drsweep.store import Store
    from drsweep.store.hubs import HubRecord

_SHOWN = 12


class AuditFormat(StrEnum):
    table = "table"
    json = "json"


def audit(
    hub: Annotated[
        str, typer.Argument(help="A prepared hub's name, fingerprint or file, or a folder of photos.")
    ],
    store_url: StoreOption = DEFAULT_STORE,
    data: DataOption = None,
    form: Annotated[
        AuditFormat, typer.Option("--format", case_sensitive=False, help="json lists all.")
    ] = AuditFormat.table,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            help="Write copies and leaks as photos (.html), the contact sheet (.png) or the audit (.json).",
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Account for every photo: counts, duplicates, rejected photos and leaks. It names photos and patients.

    Example: drsweep audit merged --output page.html
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.hub.audit import audit_hub
    from drsweep.hub.audit_folder import audit_folder
    from drsweep.outputs import check_output, output_file
    from drsweep.store import open_store
    from drsweep.store.hubs import HubRecord, contact_sheet_key

    kind = output.suffix.lower() if output else None
    if kind not in (None, ".html", ".png", ".json"):
        raise InputError(
            f"--output {output}: end it in .html for the page, .png for the contact sheet, or .json."
        )
    if output:
        check_output(output, force)
    store = open_store(store_url)
    subject = _subject(hub, store, data)
    if isinstance(subject, HubRecord):
        audited, sheet = audit_hub(store, subject), contact_sheet_key(subject.summary.fingerprint)
        report = audited.as_json() | {"contact_sheet": f"{store}/{sheet}"}
    elif kind == ".png":
        raise InputError(f"--output {output}: only a prepared hub has a contact sheet. Use .html or .json.")
    else:
        with TerminalProgress() as progress:
            audited = audit_folder(subject, progress)
        report = audited.as_json()
    as_json = json.dumps(report, indent=2)
    if output:
        content = store.read(sheet) if kind == ".png" else as_json.encode()
        if kind == ".html":
            from drsweep.hub.audit_page import render_audit

            stored = (store, subject) if isinstance(subject, HubRecord) else None
            photos = _raw_photos(subject, data) if isinstance(subject, HubRecord) else subject.photos
            content = render_audit(
                audited, _cautions(report), {each.id: each.origin for each in photos}, stored
            )
        with output_file(output, force) as file:
            file.write(content)
    if form is AuditFormat.json:
        typer.echo(as_json)
    else:
        _print(report)
    if kind == ".html":
        typer.echo(
            f"Wrote {one_line(str(output))}. It holds patients' photos: keep it like the data.", err=True
        )


def _subject(reference: str, store: "Store", data: str | None) -> "HubRecord | FolderContents":
    from drsweep.config.bundled import bundled_files
    from drsweep.config.hub_file import load_hub_file
    from drsweep.hub.audit_folder import list_folder
    from drsweep.hub.plan import remembered_hub
    from drsweep.paths import expanded
    from drsweep.store.base import PLAIN_NAME
    from drsweep.store.hubs import HubRecord, hub_key, hub_names, recall_hub

    not_built = InputError(f"{reference} has not been built in {store}. Run: drsweep prepare {reference}")
    if expanded(reference).is_file():
        if record := remembered_hub(load_hub_file(reference), store, data):
            return record
        raise not_built
    if PLAIN_NAME.fullmatch(reference) and (
        record := recall_hub(store, "names", reference) or HubRecord.find(store, hub_key(reference))
    ):
        return record
    if "://" in reference or expanded(reference).is_dir():
        contents = list_folder(reference)
        return contents if contents.is_split else _prepared_from(contents.url, store) or contents
    if reference in bundled_files("preprocessing_jobs"):
        raise not_built
    raise InputError(
        f'"{reference}" is neither a hub in {store} nor a folder. {suggest(reference, hub_names(store))}'
    )


def _prepared_from(url: str, store: "Store") -> "HubRecord | None":
    """A folder with no split of its own has the split that `prepare` gave its present photos."""
    from drsweep.config.hub_file import load_hub_file
    from drsweep.hub.plan import plan_hub
    from drsweep.progress import Progress
    from drsweep.store.hubs import HubRecord

    try:
        found = plan_hub(load_hub_file(url), None, store, Progress())
    except InputError:  # then no hub can have been prepared from the folder alone
        return None
    return found if isinstance(found, HubRecord) else None


def _raw_photos(record: "HubRecord", data: str | None) -> "list[Photo]":
    """Those of the hub's photos that are still at hand. The page says which are not."""
    from drsweep.config.parse import parse
    from drsweep.errors import DrsweepError
    from drsweep.hub.plan import read_sources
    from drsweep.hub.spec import HubSpec
    from drsweep.progress import Progress

    try:
        return read_sources(parse(HubSpec, record.spec), data, Progress())
    except DrsweepError as error:
        typer.echo(one_line(f"The hub's own photos cannot be listed: {error}"), err=True)
        return []


def _cautions(report: Json) -> list[str]:
    hub = report["hub"]
    return [*(cautions(hub["synthetic"], hub["leaky"], hub["folds"]) if hub else ()), *report["remarks"]]


def _print(report: Json) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from drsweep.hub.audit_findings import totals, verdicts

    hub = report["hub"]
    heading = f"Hub {hub['name']} ({hub['fingerprint']}), {hub['size']} px" if hub else report["name"]
    typer.echo("\n".join(map(one_line, [heading, *_cautions(report), totals(report)])))
    numbers = [
        Column(one_line(name), justify="right", overflow="fold")
        for name in (*report["classes"], "photos", "rows")
    ]
    table = Table("source", "split", *numbers, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in report["counts"]:
        counts = (*row["photos"], sum(row["photos"]), row["rows"])
        table.add_row(row["source"], row["split"], *(f"{count:,}" for count in counts))
    Console(highlight=False, markup=False, emoji=False).print(table)
    items = {
        "duplicates": [" = ".join(ids[:_SHOWN]) for ids in report["duplicates"]],
        "look_alikes": [" ~ ".join(ids[:_SHOWN]) for ids in report["look_alikes"]],
        "rejected": [f"{item['id']}: {item['reason']}" for item in report["rejected"]],
        **{f"leaks.{kind}": names or [] for kind, names in report["leaks"].items()},
    }
    for key, verdict in verdicts(report).items():
        typer.echo(one_line(f"{verdict.title}: {verdict.text}"))
        for item in items[key][:_SHOWN]:
            typer.echo(f"  {one_line(item)}")
        if len(items[key]) > _SHOWN:
            typer.echo(f"  and {len(items[key]) - _SHOWN:,} more: --format json lists them")
    if "contact_sheet" in report:
        typer.echo(one_line(f"Contact sheet: {report['contact_sheet']}"))
