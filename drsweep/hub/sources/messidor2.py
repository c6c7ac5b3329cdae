"""Messidor-2, with the adjudicated grades that are published apart from its photos."""

from dataclasses import dataclass

from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.names import PHOTO_SUFFIX, stem
from drsweep.hub.sources.photo_files import PhotoFiles, comparable
from drsweep.hub.sources.places import Folder, Layout
from drsweep.options import register

_LABELS, _PAIRS = "messidor_data.csv", "messidor-2.csv"
_COLUMNS = {"photo": ["image_id", "id_code"], "grade": ["adjudicated_dr_grade", "diagnosis"]}
_LAYOUT = Layout("messidor", _LABELS, lambda at: at.has(_LABELS), own=(_PAIRS,), common=("IMAGES",))


@register("messidor2")
@dataclass(frozen=True)
class Messidor2(Dataset):
    public = True
    where_to_get = (
        "Get the photos at https://www.adcis.net/en/third-party/messidor2/ "
        "and the grades at https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades"
    )

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.search(_LAYOUT, self.path)
        if not self.wants("train"):
            return
        rows = read_table(folder, _LABELS, _COLUMNS, self.attributes)
        names = [stem(comparable(row.cells["photo"])) for row in rows]
        tree = setting.places.tree(self.path)
        pairs = next((at for at in (folder, *tree) if at.has(_PAIRS)), None)
        if pairs is None:
            setting.progress.note(f"{self.title}: without {_PAIRS}, a patient's two eyes may be split apart.")
        patients = _patients(pairs) if pairs else {}
        files = PhotoFiles(_photos_folder(folder, tree, set(names)), listing)
        for row, name in zip(rows, names, strict=True):
            files.add_row(row, patients.get(name))
        files.reject_unlabelled()


def _photos_folder(labels: Folder, tree: list[Folder], names: set[str]) -> Folder:
    """Find the photos below the labels or, if they are another download, in any folder with their names."""
    if labels.has("IMAGES"):
        return labels / "IMAGES"
    if any(map(PHOTO_SUFFIX.search, labels.files())):
        return labels
    return max([labels, *tree], key=lambda at: len(names.intersection(map(stem, at.names))))


def _patients(folder: Folder) -> dict[str, str]:
    patients = {}
    for row in read_table(folder, _PAIRS, {"left": ["left"], "right": ["right"]}):
        eyes = [stem(comparable(name)) for name in row.cells.values() if name]
        patients.update(dict.fromkeys(eyes, min(eyes)))
    return patients
