"""`export`: write a trained model to a folder."""

from dataclasses import dataclass
from pathlib import Path

from drsweep.answering import Method
from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.commands.predicting import tta_predictor
from drsweep.deploy.export import choose_entry, choose_runs, export_model, parse_operating_point
from drsweep.errors import InputError
from drsweep.outputs import check_output_folder


@dataclass(frozen=True)
class Exported:
    folder: Path
    revision: str
    trial: int
    warnings: list[str]


def export(
    sweep: Place,
    *,
    trial: int | None = None,
    seed: int | None = None,
    fold: int | None = None,
    ensemble: bool = False,
    tta: bool = False,
    both_eyes: bool = False,
    operating_point: str | None = None,
    output: Place | None = None,
    force: bool = False,
    store: Place | None = None,
    address: str | None = None,
) -> Exported:
    """Write the winner's weights, config, preprocessing and model card to a folder.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        trial: This trial instead of the winner.
        seed: The run of this seed instead of the first.
        fold: The run of this fold instead of the first.
        ensemble: All the trial's runs, or those of `seed` or `fold`, as one model.
        tta: Average over each photo's flips and quarter turns. The first time, this runs the models.
        both_eyes: Blend each photo's probabilities with those of its patient's other photos.
        operating_point: What referrals reach on validation: `sensitivity=90` by default, `specificity=N`,
            or `grade` to refer by the grade alone.
        output: The folder. By default SWEEP-model.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.
        address: Where `tta` runs the models: a Ray cluster, or `inline` for this process.

    Example:
        drsweep.export("cct", output="model")
    """
    revision = find_sweep(store_of(store), sweep)
    folder = Path(output or f"{revision.record.name}-model")
    check_output_folder(folder, force)
    entry, cautions = choose_entry(revision, trial)
    if any(run.holds_photos for run in entry.runs):
        name = entry.trial.config["model"]["name"]
        raise InputError(
            f'Trial {entry.trial.number} cannot be exported: the weights of model "{name}" are training '
            "photos, and an export holds none. Choose another with --trial, or train rbf_svm."
        )
    chosen = choose_runs(entry, seed, fold, ensemble)
    point = parse_operating_point(operating_point, entry.hub.classes)
    method, predict_tta = Method(ensemble, tta, both_eyes), tta_predictor(revision.store, address)
    manifest = export_model(entry, chosen, method, point, predict_tta, folder, force)
    return Exported(folder, str(revision), entry.trial.number, [*cautions, *manifest.warnings])
