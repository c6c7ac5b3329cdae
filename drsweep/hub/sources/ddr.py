"""DDR's grading set. Its grade 5 is left out unless the hub has a class named `ungradable`."""

from dataclasses import dataclass

from drsweep.hub.grades import UNGRADABLE, Grades, plain
from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_pairs, read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder
from drsweep.options import register
from drsweep.store.hubs import SplitName

_PARTS: dict[SplitName, str] = {"train": "train", "val": "valid", "test": "test"}
_REPACK = "DR_grading.csv"


@register("ddr")
@dataclass(frozen=True)
class Ddr(Dataset):
    public = True
    where_to_get = "Get it at https://github.com/nkicsl/DDR-dataset"

    def read(self, setting: Setting) -> Listing:
        what = f"DR_grading/train.txt or {_REPACK}"
        folder = setting.places.search("ddr", self.path, what, lambda at: _is_original(at) or at.has(_REPACK))
        fifth = {} if "5" in map(plain, setting.relabel) else {"5": UNGRADABLE}
        listing = Listing(self, Grades(setting.classes, setting.relabel, {**fifth, **self.grades}))
        if _is_original(folder):
            for split, name in _PARTS.items():
                if self.wants(split):
                    files = PhotoFiles(folder / name, listing, prefix=f"{split}/")
                    for place, cells in read_pairs(folder, f"{name}.txt"):
                        files.add(cells["photo"], cells["grade"], place, split=split)
                    files.reject_unlabelled()
        elif self.wants("train"):
            files = PhotoFiles(folder / "DR_grading" if folder.has("DR_grading") else folder, listing)
            for place, cells in read_table(folder, _REPACK, {"photo": ["id_code"], "grade": ["diagnosis"]}):
                files.add(cells["photo"], cells["grade"], place)
            files.reject_unlabelled()
        return listing


def _is_original(folder: Folder) -> bool:
    return folder.has("train.txt", "valid.txt", "test.txt", "train")
