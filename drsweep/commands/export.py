"""`export`: write a trained model to a folder."""

from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.deploy.export import choose_entry, export_model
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
    output: Place | None = None,
    force: bool = False,
    store: Place | None = None,
) -> Exported:
    """Write the winner's weights, config, preprocessing and model card to a folder.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        trial: This trial instead of the winner.
        output: The folder. By default SWEEP-model.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.export("cct", output="model")
    """
    revision = find_sweep(store_of(store), sweep)
    folder = Path(output or f"{revision.record.name}-model")
    check_output_folder(folder, force)
    entry, cautions = choose_entry(revision, trial)
    manifest = export_model(entry, folder, force)
    return Exported(folder, str(revision), entry.trial.number, [*cautions, *manifest.warnings])
