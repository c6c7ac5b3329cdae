"""One folder for each class, perhaps under train/, val/ and test/."""

import unicodedata
from dataclasses import dataclass

from drsweep.hub.grades import split_named
from drsweep.hub.sources.base import Dataset, Details, Listing, Setting
from drsweep.hub.sources.photo_files import photo_file, split_in_name
from drsweep.hub.sources.places import NotFound, packed_hint
from drsweep.options import register, required
from drsweep.store.hubs import SplitName


@register("folders")
@dataclass(frozen=True)
class Folders(Dataset):
    path: str = required(
        "The folder that holds the classes' folders, or train/, val/ and test/.", min_length=1
    )

    def list_photos(self, listing: Listing, setting: Setting) -> None:
        folder = setting.places.folder(self.path)
        files = {path: photo_file(folder.store, entry) for path, entry in folder.files().items()}
        if not any(files.values()):
            raise NotFound(f"no photos in {folder}. {packed_hint(folder)}".rstrip(". "))
        has_parts = any(split_and_grade(path)[0] for path in files)
        for path, file in files.items():
            name = unicodedata.normalize("NFC", path)
            split, grade = split_and_grade(name)
            if not has_parts and self.part != "all":
                split = self.part
            if not self.wants(split):
                continue
            if file is None:
                listing.reject(name, "not a JPEG, PNG, TIFF, BMP or DICOM file")
            elif grade is None:
                listing.reject(name, "not in a class's folder")
            else:
                listing.add(name, grade, file, f"{folder}/{path}", split=split, details=Details(path=name))


def split_and_grade(path: str) -> tuple[SplitName | None, str | None]:
    """Read `train/Mild/a.jpg`, `train_images/Mild/a.jpg`, `Mild/train/a.jpg` or `Mild/a.jpg`."""
    outer, inner, *_ = (*path.split("/")[:-1], "", "")
    if split := split_named(outer) or (split_in_name(outer) if inner else None):
        return split, inner or None
    return split_named(inner), outer or None
