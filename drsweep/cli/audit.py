"""The printer of `audit`."""

import json
from collections.abc import Callable
from types import SimpleNamespace as Flags

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from drsweep.hub.audit.findings import audit_cautions, totals, verdicts
from drsweep.options import Json
from drsweep.text import one_line

_SHOWN = 12


def audit(call: Callable[[], Json], flags: Flags) -> None:
    report = call()
    if flags.format == "json":
        typer.echo(json.dumps(report, indent=2))
    else:
        _print(report)
    if (flags.output or "").lower().endswith(".html"):
        typer.echo(
            f"Wrote {one_line(flags.output)}. It holds patients' photos: keep it like the data.", err=True
        )


def _print(report: Json) -> None:

    hub = report["hub"]
    heading = f"Hub {hub['name']} ({hub['fingerprint']}), {hub['size']} px" if hub else report["name"]
    typer.echo("\n".join(map(one_line, [heading, *audit_cautions(report), totals(report)])))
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
