"""`predict`: grade raw photos with an exported model."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place
from drsweep.console import TerminalProgress
from drsweep.deploy.manifest import DISCLAIMER, Manifest
from drsweep.errors import InputError
from drsweep.options import Json
from drsweep.outputs import check_output, output_file
from drsweep.results.exports.data import csv_lines
from drsweep.text import counted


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
    patients: Place | None = None,
    patient_pattern: str | None = None,
    output: Place | None = None,
    force: bool = False,
) -> Predicted:
    """Grade raw photos. It is for research only, and is not a medical device.

    Args:
        model: A folder that `export` wrote.
        photos: Photos, or folders of them.
        plugin: Files of code that the model needs, and that may be run.
        patients: For a model of both eyes: a table with the columns `photo` and `patient`.
        patient_pattern: For a model of both eyes: a regular expression whose first group finds the patient
            in a photo's path. Without either, DICOM headers and names such as `16_left` tell.
        output: Also write the grades to this .csv file.
        force: Replace a file that drsweep did not write.

    Example:
        drsweep.predict("model", "new-photos/")
    """
    if output:
        if Path(output).suffix.lower() != ".csv":
            raise InputError(f"{output}: grades are written as CSV. Name a .csv file.")
        check_output(Path(output), force)
    from drsweep.deploy.folder import ModelFolder
    from drsweep.deploy.predict import Grader, patients_of, photos_in

    files = photos_in([Path(photo) for photo in photos])
    folder, owners = ModelFolder(Path(model), [os.fspath(each) for each in plugin]), {}
    if folder.manifest.method.both_eyes:
        owners = patients_of(files, Path(patients) if patients else None, patient_pattern)
    elif patients or patient_pattern:
        raise InputError(f"{model} grades each photo alone. To use patients, export it with --both-eyes.")
    with TerminalProgress() as progress:
        rows = Grader(folder).grade([*files], owners, progress)
    grades = Predicted(rows, [*_notes(rows, folder.manifest), *folder.manifest.warnings, DISCLAIMER])
    if output:
        with output_file(Path(output), force) as file:
            file.write(grades.as_csv())
    return grades


def _notes(rows: Sequence[Json], manifest: Manifest) -> Iterator[str]:
    graded = [row for row in rows if row["problem"] is None]
    if bad := len(rows) - len(graded):
        yield f"{bad} of {len(rows)} files could not be graded: see `problem`."
    if manifest.method.both_eyes:
        counts = Counter(row["patient"] for row in graded)
        if alone := sum(row["patient"] is None or counts[row["patient"]] == 1 for row in graded):
            yield (
                f"{alone} of {len(graded)} photos were graded alone, as no other photo of their patient is "
                "known. --patients or --patient-pattern names the patients."
            )
    if manifest.calibration.referral_thresholds:
        cut = manifest.classes.referable_from
        referrals = [row for row in graded if row["referable"] is not None]
        differing = sum(row["referable"] != (row["grade"] >= cut) for row in referrals)
        yield f"{manifest.referral_rule} The grade alone would differ for {counted(differing, 'photo')}."
