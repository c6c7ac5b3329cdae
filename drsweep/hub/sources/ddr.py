"""DDR's grading set. Its grade 5 is left out unless the hub has a class named `ungradable`."""

from dataclasses import dataclass

from drsweep.hub.grades import UNGRADABLE, Grades, plain
from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_pairs, read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder, Layout
from drsweep.options import register
from drsweep.store.hubs import SplitName

_PARTS: dict[SplitName, str] = {"train": "train", "val": "valid", "test": "test"}
_REPACK = "DR_grading.csv"
_LAYOUT = Layout(
    "ddr",
    f"DR_grading/train.txt or {_REPACK}",
    lambda at: _is_original(at) or at.has(_REPACK),
    own=("DR_grading",),
    common=("train.txt", "train"),
)


@register("ddr")
@dataclass(frozen=True)
class Ddr(Dataset):
    public = True
    where_to_get = "Get it at https://github.com/nkicsl/DDR-dataset"

    def listing(self, setting: Setting) -> Listing:
        fifth = {} if "5" in map(plain, setting.relabel) else {"5": UNGRADABLE}
        return Listing(self, Grades(setting.classes, setting.relabel, {**fifth, **self.grades}))

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.search(_LAYOUT, self.path)
        if _is_original(folder):
            for split, name in _PARTS.items():
                if self.wants(split):
                    files = PhotoFiles(folder / name, listing, prefix=f"{split}/")
                    files.add_all(read_pairs(folder, f"{name}.txt"), split)
        elif self.wants("train"):
            files = PhotoFiles(folder / "DR_grading" if folder.has("DR_grading") else folder, listing)
            columns = {"photo": ["id_code"], "grade": ["diagnosis"]}
            files.add_all(read_table(folder, _REPACK, columns, self.attributes))


def _is_original(folder: Folder) -> bool:
    return folder.has("train.txt", "valid.txt", "test.txt", "train")
