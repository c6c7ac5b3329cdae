"""EyePACS, from Kaggle's 2015 competition. Its public test photos are the official validation set."""

from dataclasses import dataclass

from drsweep.errors import InputError
from drsweep.hub.sources.base import Dataset, Listing, Setting, patient_in_name
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder
from drsweep.options import register
from drsweep.store.hubs import SplitName

_COLUMNS = {"photo": ["image"], "grade": ["level"]}
_SOLUTION = "retinopathy_solution.csv"
_USAGES: dict[str, SplitName] = {"public": "val", "private": "test"}


@register("eyepacs")
@dataclass(frozen=True)
class EyePacs(Dataset):
    public = True
    where_to_get = "Get it at https://www.kaggle.com/c/diabetic-retinopathy-detection"

    def read(self, setting: Setting) -> Listing:
        folder = setting.places.search(
            "eyepacs",
            self.path,
            "trainLabels.csv beside train/",
            lambda at: at.has("trainLabels.csv", "train"),
        )
        listing = self.listing(setting)
        if self.wants("train"):
            files = PhotoFiles(folder / "train", listing)
            for place, cells in read_table(folder, "trainLabels.csv", _COLUMNS):
                files.add(cells["photo"], cells["grade"], place, patient_in_name(cells["photo"]), "train")
            files.reject_unlabelled()
        if self.part != "train":
            if folder.has(_SOLUTION, "test"):
                self._add_test_photos(folder, listing)
            else:
                setting.progress.note(f"{self.title}: no {_SOLUTION} beside test/, so only train/ is used.")
        return listing

    def _add_test_photos(self, folder: Folder, listing: Listing) -> None:
        files = PhotoFiles(folder / "test", listing)
        for place, cells in read_table(folder, _SOLUTION, _COLUMNS | {"usage": ["Usage"]}):
            split = _USAGES.get(cells["usage"].lower())
            if split is None:
                raise InputError(f'{place}: Usage is "{cells["usage"][:40]}". Make it Public or Private.')
            if self.wants(split):
                files.add(cells["photo"], cells["grade"], place, patient_in_name(cells["photo"]), split)
        if self.part == "all":
            files.reject_unlabelled()
