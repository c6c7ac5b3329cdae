"""The model that a launch ends in, if its sweep file has `export`."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from drsweep.commands.context import Context
from drsweep.commands.export import export
from drsweep.config.sweep import Sweep
from drsweep.deploy.export import parse_operating_point
from drsweep.errors import InputError, located
from drsweep.outputs import check_output_folder
from drsweep.results.leaderboard.board import Leaderboard
from drsweep.store.hubs import why_no_choice


def check_export(sweep: Sweep) -> None:
    """Refuse before any training what would keep the winner from being exported after it."""
    if not (wanted := sweep.file.export):
        return
    with located(sweep.path), located("export"):
        for name, hub in sweep.hubs.items():
            parse_operating_point(wanted.operating_point, hub.classes)
            if hub.split.rotation:
                raise InputError(
                    f"{why_no_choice(name, hub.split.rotation)}, so there is no winner to export. "
                    "Add --set export=null."
                )
            if wanted.ensemble and len(sweep.file.seeds) == 1 and not (hub.folds or sweep.strategy.confirm):
                raise InputError("an ensemble needs several runs of a trial. Give more `seeds`, or `folds`.")
        if not sweep.smoke:
            check_output_folder(_folder(sweep), advice="Name another with --set export.output=FOLDER.")


def export_notes(sweep: Sweep) -> Iterator[str]:
    """Say before any training that the model will refer no one, as other classes mean training again."""
    if not sweep.file.export:
        return
    for name, hub in sweep.hubs.items():
        if hub.classes.graded and hub.classes.referable_from is None:
            graded = f", graded: {hub.classes.graded}" * (hub.classes.graded < len(hub.classes))
            names = json.dumps(hub.classes.names, ensure_ascii=False)
            change = shlex.quote(f"hub.classes={{names: {names}{graded}, referable_from: N}}")
            yield (
                f"Hub {name} does not say which classes are referable, so the model will have no referral "
                f"threshold. For one, add --set {change}, where N is the mildest class to refer, counted "
                "from 0."
            )


def with_exported_winner(board: Leaderboard, sweep: Sweep, context: Context) -> Leaderboard:
    """Export the winner, and return the board with the model's folder. A smoke test exports nothing."""
    if not (wanted := sweep.file.export) or sweep.smoke:
        return board
    exported = export(
        str(board.sweeps[0].revision),
        ensemble=wanted.ensemble,
        tta=wanted.tta,
        both_eyes=wanted.both_eyes,
        operating_point=wanted.operating_point,
        output=_folder(sweep),
        store=context.store.url,
        address=context.address,
    )
    for warning in exported.warnings:
        context.progress.note(warning)
    return replace(board, exported=exported.folder)


def _folder(sweep: Sweep) -> Path:
    return Path((sweep.file.export and sweep.file.export.output) or f"{sweep.name}-model")
