"""APTOS 2019. Only its training photos have public grades."""

from dataclasses import dataclass

from drsweep.hub.sources.base import Dataset, Listing, Setting
from drsweep.hub.sources.label_file import read_table
from drsweep.hub.sources.photo_files import PhotoFiles
from drsweep.options import register


@register("aptos")
@dataclass(frozen=True)
class Aptos(Dataset):
    public = True
    where_to_get = "Get it at https://www.kaggle.com/c/aptos2019-blindness-detection"

    def read(self, setting: Setting) -> Listing:
        folder = setting.places.search(
            "aptos",
            self.path,
            "train.csv beside train_images/",
            lambda at: at.has("train.csv", "train_images"),
        )
        listing = self.listing(setting)
        if self.wants("train"):
            files = PhotoFiles(folder / "train_images", listing)
            for place, cells in read_table(
                folder, "train.csv", {"photo": ["id_code"], "grade": ["diagnosis"]}
            ):
                files.add(cells["photo"], cells["grade"], place)
            files.reject_unlabelled()
        return listing
