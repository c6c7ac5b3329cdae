"""Messidor-2, with the adjudicated grades that are published apart from its photos."""

from dataclasses import dataclass

from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles, comparable, stem
from drsweep.hub.sources.places import Folder
from drsweep.options import register

_LABELS, _PAIRS = "messidor_data.csv", "messidor-2.csv"
_COLUMNS = {"photo": ["image_id", "id_code"], "grade": ["adjudicated_dr_grade", "diagnosis"]}


@register("messidor2")
@dataclass(frozen=True)
class Messidor2(Dataset):
    public = True
    where_to_get = (
        "Get the photos at https://www.adcis.net/en/third-party/messidor2/ "
        "and the grades at https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades"
    )

    def read(self, setting: Setting) -> Listing:
        folder = setting.places.search("messidor", self.path, _LABELS, lambda at: at.has(_LABELS))
        listing = self.listing(setting)
        if not self.wants("train"):
            return listing
        if not folder.has(_PAIRS):
            setting.progress.note(f"{self.title}: without {_PAIRS}, a patient's two eyes may be split apart.")
        patients = _patients(folder) if folder.has(_PAIRS) else {}
        files = PhotoFiles(folder / "IMAGES" if folder.has("IMAGES") else folder, listing)
        for place, cells in read_table(folder, _LABELS, _COLUMNS):
            files.add(cells["photo"], cells["grade"], place, patients.get(stem(comparable(cells["photo"]))))
        files.reject_unlabelled()
        return listing


def _patients(folder: Folder) -> dict[str, str]:
    patients = {}
    for row in read_table(folder, _PAIRS, {"left": ["left"], "right": ["right"]}):
        eyes = [stem(comparable(name)) for name in row.cells.values() if name]
        patients.update(dict.fromkeys(eyes, min(eyes)))
    return patients
