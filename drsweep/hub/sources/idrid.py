"""IDRiD's disease grading set. Its training and testing photos share names."""

from dataclasses import dataclass

from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder, Incomplete, Layout
from drsweep.options import register
from drsweep.store.hubs import SplitName

_PHOTOS, _LABELS = "1. Original Images", "2. Groundtruths"
_COLUMNS = {"photo": ["Image name"], "grade": ["Retinopathy grade"]}
_PARTS: dict[SplitName, tuple[str, str]] = {
    "train": ("a. Training Set", "a. IDRiD_Disease Grading_Training Labels.csv"),
    "test": ("b. Testing Set", "b. IDRiD_Disease Grading_Testing Labels.csv"),
}


def _holds_grades(folder: Folder) -> bool:
    # The segmentation and localisation sets have folders of the same names.
    return folder.has(_PHOTOS, _LABELS) and any((folder / _LABELS).has(file) for _, file in _PARTS.values())


_LAYOUT = Layout(
    "idrid",
    '"B. Disease Grading" folder with photos and labels',
    _holds_grades,
    own=("B. Disease Grading", *(labels for _, labels in _PARTS.values())),
    archives=("Disease Grading",),
)


@register("idrid")
@dataclass(frozen=True)
class Idrid(Dataset):
    public = True
    where_to_get = (
        "Get it at https://ieee-dataport.org/open-access/indian-diabetic-retinopathy-image-dataset-idrid"
    )

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.search(_LAYOUT, self.path)
        for split, (photos, labels) in _PARTS.items():
            if not self.wants(split):
                continue
            if not (folder / _LABELS).has(labels):
                raise Incomplete(f'{folder / _LABELS} lacks "{labels}". Unpack the dataset again.')
            files = PhotoFiles(folder / _PHOTOS / photos, listing, prefix=f"{split}/")
            files.add_all(read_table(folder / _LABELS, labels, _COLUMNS, self.attributes), split)
