"""`predict`: grade raw photos with an exported model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place
from drsweep.console import TerminalProgress
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file
from drsweep.results.exports.data import csv_lines


@dataclass(frozen=True)
class Predicted:
    rows: list[dict[str, object]]
    """One for each file. One that could not be graded has a `problem`."""
    notes: list[str]

    def as_csv(self) -> bytes:
        return csv_lines([list(self.rows[0]), *(list(row.values()) for row in self.rows)])


def predict(
    model: Place,
    *photos: Place,
    plugin: Sequence[Place] = (),
    output: Place | None = None,
    force: bool = False,
) -> Predicted:
    """Grade raw photos. It is for research only, and is not a medical device.

    Args:
        model: A folder that `export` wrote.
        photos: Photos, or folders of them.
        plugin: Files of code that the model needs, and that may be run.
        output: Also write the grades to this .csv file.
        force: Replace a file that drsweep did not write.

    Example:
        drsweep.predict("model", "new-photos/")
    """
    if output:
        if Path(output).suffix.lower() != ".csv":
            raise InputError(f"{output}: grades are written as CSV. Name a .csv file.")
        check_output(Path(output), force)
    from drsweep.deploy.manifest import DISCLAIMER
    from drsweep.deploy.predict import Grader, graded_row, photos_in

    files = photos_in([Path(photo) for photo in photos])
    grader, rows = Grader(Path(model), [os.fspath(each) for each in plugin]), []
    with TerminalProgress() as progress:
        for graded in grader.grade(files):
            rows.append(graded_row(graded, grader.manifest.classes))
            progress.stage("Grading", len(rows), len(files))
    bad = sum(row["problem"] is not None for row in rows)
    notes = [f"{bad} of {len(rows)} files could not be graded: see `problem`."] if bad else []
    grades = Predicted(rows, [*notes, *grader.manifest.warnings, DISCLAIMER])
    if output:
        with output_file(Path(output), force) as file:
            file.write(grades.as_csv())
    return grades
