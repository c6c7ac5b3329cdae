"""`explain`: pictures of what a trained model sees."""

from dataclasses import dataclass
from pathlib import Path

from drsweep.commands.context import Place, find_sweep, store_of
from drsweep.console import TerminalProgress
from drsweep.deploy.export import choose_entry
from drsweep.errors import InputError
from drsweep.outputs import check_output, output_file

_MOST_PHOTOS = 100


@dataclass(frozen=True)
class Explained:
    page: Path
    revision: str
    trial: int


def explain(
    sweep: Place,
    *,
    trial: int | None = None,
    mistakes: int = 9,
    typical: int = 3,
    test: bool = False,
    output: Place | None = None,
    force: bool = False,
    store: Place | None = None,
) -> Explained:
    """Write a page of the winner's mistakes and typical photos, with heat maps. It holds patients' photos.

    Args:
        sweep: A name, NAME@REVISION or a sweep's file.
        trial: This trial instead of the winner.
        mistakes: How many of the worst mistakes to show.
        typical: How many typical photos of each grade to show.
        test: Show test photos instead of validation photos.
        output: The page. By default SWEEP-explained.html.
        force: Replace a file that drsweep did not write.
        store: The folder or s3:// prefix that holds results.

    Example:
        drsweep.explain("cct", output="maps.html")
    """
    if not (min(mistakes, typical) >= 0 and 0 < max(mistakes, typical) <= _MOST_PHOTOS):
        raise InputError(
            f"--mistakes and --typical must lie between 0 and {_MOST_PHOTOS}, and not both be 0."
        )
    revision = find_sweep(store_of(store), sweep)
    page = Path(output or f"{revision.record.name}-explained.html")
    check_output(page, force)
    entry, cautions = choose_entry(revision, trial)
    from drsweep.deploy.explain import explanation_page  # Captum takes seconds to import

    with TerminalProgress() as progress:
        content = explanation_page(entry, "test" if test else "val", mistakes, typical, cautions, progress)
    with output_file(page, force) as file:
        file.write(content)
    return Explained(page, str(revision), entry.trial.number)
