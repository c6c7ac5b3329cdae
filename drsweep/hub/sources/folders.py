"""One folder for each class, perhaps under train/, val/ and test/."""

import unicodedata
from dataclasses import dataclass

from drsweep.hub.grades import split_named
from drsweep.hub.photos import StoredFile
from drsweep.hub.sources.base import Dataset, Listing, Setting, patient_in_name
from drsweep.hub.sources.photo_files import PHOTO_SUFFIX
from drsweep.options import register, required
from drsweep.store.hubs import SplitName


@register("folders")
@dataclass(frozen=True)
class Folders(Dataset):
    path: str = required(
        "The folder that holds the classes' folders, or train/, val/ and test/.", min_length=1
    )

    def read(self, setting: Setting) -> Listing:
        folder = setting.places.folder(self.path)
        listing = self.listing(setting)
        for path, entry in folder.files().items():
            name = unicodedata.normalize("NFC", path)
            split, grade = split_and_grade(name)
            if not self.wants(split):
                continue
            if not PHOTO_SUFFIX.search(name):
                listing.reject(name, "not a JPEG, PNG, TIFF or BMP file")
            elif grade is None:
                listing.reject(name, "not in a class's folder")
            else:
                origin = StoredFile(folder.store, entry)
                listing.add(name, grade, origin, f"{folder}/{path}", patient_in_name(name), split)
        return listing


def split_and_grade(path: str) -> tuple[SplitName | None, str | None]:
    folders = path.split("/")[:-1]
    split = split_named(folders[0]) if folders else None
    return split, next(iter(folders[bool(split) :]), None)
