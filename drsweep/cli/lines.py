"""The printers of the commands whose result is a few lines, or a plain table."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace as Flags
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.table import Table

from drsweep.text import one_line, printable, size_text

if TYPE_CHECKING:
    from drsweep.commands.doctor import Finding
    from drsweep.commands.explain import Explained
    from drsweep.commands.export import Exported
    from drsweep.commands.predict import Predicted
    from drsweep.commands.status import StoreStatus
    from drsweep.store.removal import Removal

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Print aligned columns that are never folded or cut, so that a line can be searched for and copied."""
    table = Table(*map(one_line, rows[0] if rows else ()), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(one_line, row.values()))
    if rows:
        Console(markup=False, highlight=False, emoji=False, width=10_000).print(table)


def status(call: Callable[[], "StoreStatus"], flags: Flags) -> None:
    found = call()
    print_table(found.rows)
    if not found.rows:
        typer.echo(f"The store {found.store} holds no sweeps.")
    if sizes := {kind: size for kind, size in found.sizes.items() if size}:
        parts = ", ".join(f"{kind} {size_text(size)}" for kind, size in sizes.items())
        typer.echo(f"\nIn all {size_text(sum(sizes.values()))}: {parts}.", err=True)


def stop(call: Callable[[], bool], flags: Flags) -> None:
    typer.echo(f"{flags.sweep} {'has stopped. Launch it again to go on' if call() else 'is not running'}.")


def report(call: Callable[[], Path], flags: Flags) -> None:
    typer.echo(call())


def explain(call: Callable[[], "Explained"], flags: Flags) -> None:
    done = call()
    typer.echo(
        f"Wrote {one_line(str(done.page))} for trial {done.trial} of {done.revision}. "
        "It holds patients' photos: keep it like the data.",
        err=True,
    )


def export(call: Callable[[], "Exported"], flags: Flags) -> None:
    exported = call()
    for warning in exported.warnings:
        typer.echo(one_line(warning), err=True)
    typer.echo(f"Wrote trial {exported.trial} of {exported.revision} to {exported.folder}.", err=True)


def predict(call: Callable[[], "Predicted"], flags: Flags) -> None:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    grades = call()
    if not flags.output and flags.format == "csv":
        typer.echo(grades.as_csv(), nl=False)
    elif not flags.output:
        print_table([{key: cell(value) for key, value in row.items()} for row in grades.rows])
    typer.echo("\n".join(map(one_line, grades.notes)), err=True)
    if all(row["problem"] for row in grades.rows):
        raise typer.Exit(2)


def clean(call: Callable[[], "Removal"], flags: Flags) -> None:
    removal = call()
    was_shown = removal.items and not (flags.dry_run or flags.yes)
    if not was_shown and str(removal):
        typer.echo(printable(str(removal)))
    if removal.items:
        typer.echo(f"{'This would free' if flags.dry_run else 'Freed'} {size_text(removal.size)}.")
    else:
        typer.echo(f"There is nothing to remove from {removal.store}.")


delete = clean


def init(call: Callable[[], dict[Path, tuple[int, int]]], flags: Flags) -> None:
    for folder, (copied, kept) in call().items():
        typer.echo(f"{folder}: {copied} files copied, {kept} already there")


def doctor(call: Callable[[], "list[Finding]"], flags: Flags) -> None:
    findings = call()
    for finding in findings:
        verdict = typer.style(f"{finding.verdict:8}", fg=_COLOURS[finding.verdict])
        typer.echo(f"{verdict} {finding.subject:12} {finding.text}")
    raise typer.Exit(int(any(finding.verdict == "problem" for finding in findings)))
