"""EyePACS, from Kaggle's 2015 competition. Its public test photos are the official validation set."""

from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.hub.grades import plain
from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder, Layout
from drsweep.options import register
from drsweep.store.hubs import SplitName

_COLUMNS = {"photo": ["image"], "grade": ["level"]}
_SOLUTION = "retinopathy_solution.csv"
_USAGES: dict[str, SplitName] = {"public": "val", "private": "test"}
_TRAINING = (
    ("trainLabels.csv", "train"),
    ("trainLabels.csv", "resized_train"),
    ("trainLabels_cropped.csv", "resized_train_cropped"),
    ("trainLabels_cropped.csv", "resized_train"),
)
"""The labels and the photos of the original, and then of the resized repack."""
_LAYOUT = Layout(
    "eyepacs",
    "trainLabels.csv beside train/",
    lambda at: any(at.has(*pair) for pair in _TRAINING),
    own=("trainLabels.csv", "trainLabels_cropped.csv", "resized_train", "resized_train_cropped"),
    common=("train",),
    archives=("diabetic-retinopathy-detection", "train.zip.001"),
)


@register("eyepacs")
@dataclass(frozen=True)
class EyePacs(Dataset):
    public = True
    where_to_get = "Get it at https://www.kaggle.com/c/diabetic-retinopathy-detection"

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.search(_LAYOUT, self.path)
        if self.wants("train"):
            labels, photos = next(pair for pair in _TRAINING if folder.has(*pair))
            rows = read_table(folder, labels, _COLUMNS, self.attributes)
            PhotoFiles(folder / photos, listing).add_all(rows, "train")
        if self.part != "train":
            if folder.has(_SOLUTION, "test"):
                self._add_test_photos(folder, listing)
            else:
                setting.progress.note(f"{self.title}: no {_SOLUTION} beside test/, so only train/ is used.")

    def _add_test_photos(self, folder: Folder, listing: Listing) -> None:
        files = PhotoFiles(folder / "test", listing)
        for row in read_table(folder, _SOLUTION, _COLUMNS | {"usage": ["Usage"]}, self.attributes):
            usage = row.cells["usage"]
            if plain(usage) not in _USAGES:
                raise InputError(f'{row.place}: Usage is "{usage[:40]}". Make it Public or Private.')
            if self.wants(split := _USAGES[plain(usage)]):
                files.add_row(row, split=split)
        if self.part == "all":
            files.reject_unlabelled()
