"""`drsweep audit`."""

import json
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drsweep.cli.common import DEFAULT_STORE, StoreOption
from drsweep.cli.output import output_file
from drsweep.cli.prepare import cautions
from drsweep.errors import InputError, suggest
from drsweep.options import Json

if TYPE_CHECKING:
    from drsweep.store import Store
    from drsweep.store.hubs import HubRecord

_SHOWN = 12


class Format(StrEnum):
    table = "table"
    json = "json"


def audit(
    hub: Annotated[
        str,
        typer.Argument(help="A prepared hub's name, fingerprint or file, or a folder with train/ and test/."),
    ],
    store_url: StoreOption = DEFAULT_STORE,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="json lists all.")
    ] = Format.table,
    output: Annotated[
        Path | None,
        typer.Option("--output", help="Write the contact sheet (.png) or the audit (.json) here."),
    ] = None,
) -> None:
    """Account for every photo: counts, duplicates, rejected photos and leaks.

    Example: drsweep audit merged --output sheet.png
    """
    from drsweep.cli.progress import TerminalProgress
    from drsweep.hub.audit import audit_folders, audit_hub, has_split_folders
    from drsweep.store import open_store
    from drsweep.store.hubs import contact_sheet_key

    kind = output.suffix.lower() if output else None
    if kind not in (None, ".png", ".json"):
        raise InputError(f"--output {output}: end it in .png for the contact sheet, or .json for the audit.")
    store = open_store(store_url)
    if record := _stored_hub(hub, store):
        report = audit_hub(store, record).as_json()
        sheet = contact_sheet_key(record.summary.fingerprint)
        report["contact_sheet"] = f"{store}/{sheet}"
    elif not has_split_folders(hub):
        raise _not_found(hub, store)
    elif kind == ".png":
        raise InputError(f"--output {output}: only a prepared hub has a contact sheet. Use .json.")
    else:
        with TerminalProgress() as progress:
            report = audit_folders(hub, progress).as_json()
    as_json = json.dumps(report, indent=2)
    if output:
        with output_file(output) as file:
            file.write(store.read(sheet) if kind == ".png" else as_json.encode())
    if form is Format.json:
        typer.echo(as_json)
    else:
        _print(report)


def _stored_hub(reference: str, store: "Store") -> "HubRecord | None":
    from drsweep.config.hub_file import load_hub_file
    from drsweep.hub.plan import remembered_hub
    from drsweep.store.base import PLAIN_NAME
    from drsweep.store.hubs import HubRecord, hub_key, recall_hub

    if Path(reference).is_file():
        spec = load_hub_file(reference)
        return remembered_hub(spec, store) or recall_hub(store, "names", spec.name)
    if PLAIN_NAME.fullmatch(reference):
        return recall_hub(store, "names", reference) or HubRecord.find(store, hub_key(reference))
    return None


def _not_found(reference: str, store: "Store") -> InputError:
    from drsweep.config.bundled import bundled_files
    from drsweep.store.hubs import hub_names

    if Path(reference).is_file() or reference in bundled_files("preprocessing_jobs"):
        return InputError(f"{reference} has not been built in {store}. Run: drsweep prepare {reference}")
    return InputError(
        f'"{reference}" is neither a hub in {store} nor a folder with train/, val/ or test/ in it. '
        + suggest(reference, hub_names(store))
    )


def _print(report: Json) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False, emoji=False)
    hub = report["hub"]
    typer.echo(f"Hub {hub['name']} ({hub['fingerprint']}), {hub['size']} px" if hub else report["name"])
    for caution in cautions(hub["synthetic"], hub["leaky"], hub["folds"]) if hub else ():
        typer.echo(caution)
    typer.echo(
        f"{report['listed']:,} photos = {report['photos']:,} in use + {len(report['rejected']):,} rejected"
        f" + {report['undersampled']:,} undersampled"
    )
    numbers = [
        Column(name, justify="right", overflow="fold") for name in (*report["classes"], "photos", "rows")
    ]
    table = Table("source", "split", *numbers, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in report["counts"]:
        counts = (*row["photos"], sum(row["photos"]), row["rows"])
        table.add_row(row["source"], row["split"], *(f"{count:,}" for count in counts))
    console.print(table)
    typer.echo("\n".join(_findings(report) + _leaks(report)))
    if "contact_sheet" in report:
        typer.echo(f"Contact sheet: {report['contact_sheet']}")


def _findings(report: Json) -> list[str]:
    reasons = Counter(item["reason"].partition(":")[0] for item in report["rejected"])
    return [
        *_section("Groups of duplicates", [" = ".join(ids[:_SHOWN]) for ids in report["duplicates"]]),
        *_section("Groups of look-alikes", [" ~ ".join(ids[:_SHOWN]) for ids in report["look_alikes"]]),
        *_section(
            "Rejected",
            [f"{item['id']}: {item['reason']}" for item in report["rejected"]],
            "; ".join(f"{reason}: {count:,}" for reason, count in reasons.most_common()),
        ),
    ]


def _leaks(report: Json) -> list[str]:
    leaks, unknown = report["leaks"], report["photos_without_patient"]
    seen = f"{report['test_photos_in_training']:,} of {report['test_photos']:,} test photos occur in training"
    lines = _section("Photos in two splits", leaks["photos"], seen)
    lines += _section("Look-alikes in two splits", leaks["look_alikes"])
    if leaks["patients"] is None:
        return [*lines, "Patients in two splits: unknown, as no patients are named"]
    remark = f"{unknown:,} photos name no patient" if unknown else ""
    return lines + _section("Patients in two splits", leaks["patients"], remark)


def _section(title: str, items: Sequence[str], remark: str = "") -> list[str]:
    heading = f"{title}: {f'{len(items):,}' if items else 'none'}" + (f" ({remark})" if remark else "")
    more = [f"and {len(items) - _SHOWN:,} more: --format json lists them"] * (len(items) > _SHOWN)
    return [heading, *(f"  {item}" for item in (*items[:_SHOWN], *more))]
