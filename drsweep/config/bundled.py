"""The sweep and hub files that ship with drsweep, and finding a file by path or by name."""

from pathlib import Path
from typing import Literal, get_args

from drsweep.errors import InputError, suggest
from drsweep.files import expanded

Folder = Literal["search_spaces", "preprocessing_jobs"]
FOLDERS: tuple[Folder, ...] = get_args(Folder)

# A wheel holds the folders inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).resolve().parent.parent
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def bundled_files(folder: Folder) -> dict[str, Path]:
    return {path.stem: path for path in sorted((_ROOT / folder).glob("*.yaml"))}


def find_file(reference: str, folder: Folder, relative_to: Path = Path()) -> Path:
    """The file at the path `reference`, or else the bundled file of that name."""
    path = relative_to / expanded(reference)
    if path.is_file():
        return path
    bundled = bundled_files(folder)
    if reference in bundled:
        return bundled[reference]
    what = "sweep" if folder == "search_spaces" else "hub"
    raise InputError(f'"{reference}" is neither a file nor a bundled {what}. {suggest(path.stem, bundled)}')
