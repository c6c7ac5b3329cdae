"""APTOS 2019. Only its training photos have public grades."""

from dataclasses import dataclass

from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.hub.sources.places import Folder, Layout
from drsweep.options import register
from drsweep.store.hubs import SplitName

_COLUMNS = {"photo": ["id_code"], "grade": ["diagnosis"]}
_LAYOUT = Layout(
    "aptos",
    "train.csv beside train_images/",
    lambda at: at.has("train.csv", "train_images") or at.has("train_1.csv", "train_images"),
    common=("train.csv", "train_1.csv", "train_images"),
)


@register("aptos")
@dataclass(frozen=True)
class Aptos(Dataset):
    public = True
    where_to_get = "Get it at https://www.kaggle.com/c/aptos2019-blindness-detection"

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.search(_LAYOUT, self.path)
        for split, labels in _label_files(folder).items():
            if self.wants(split):
                files = PhotoFiles(folder / f"{split or 'train'}_images", listing)
                files.add_all(read_table(folder, labels, _COLUMNS, self.attributes), split)


def _label_files(folder: Folder) -> dict[SplitName | None, str]:
    """Return the label file of each part: three in a common repack, and one in the original."""
    train = "train_1.csv" if folder.has("train_1.csv") else "train.csv"
    if folder.has("valid.csv", "test.csv"):
        return {"train": train, "val": "valid.csv", "test": "test.csv"}
    return {None: train}
