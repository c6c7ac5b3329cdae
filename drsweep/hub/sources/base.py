"""What every source is asked for: its photos and their labels, without reading a photo."""

import re
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from drsweep.classes import Classes
from drsweep.errors import InputError, located
from drsweep.hub.grades import GradeMap, Grades
from drsweep.hub.photos import Origin, Photo, Rejected
from drsweep.hub.sources.places import Places
from drsweep.options import Component, option
from drsweep.progress import Progress
from drsweep.store.hubs import SplitName

USERS_COHORT = "table"
_EYE = re.compile(r"(?:^|/)(\d+)_(?:left|right)(?![a-z])[^/]*$", re.IGNORECASE)


@dataclass(frozen=True)
class Setting:
    """What a source knows of the hub that reads it."""

    places: Places
    classes: Classes
    relabel: GradeMap = field(default_factory=dict)
    official_split: bool = False
    may_download: bool = False
    progress: Progress = field(default_factory=Progress)


@dataclass(frozen=True, kw_only=True)
class Source(Component, kind="source"):
    alias: str = option("", "Its name in the hub, where there are two of a kind.")
    cohort: str = option(
        "", "Sources of one cohort share patient ids. Default: a public dataset's own, or one for all others."
    )

    where_to_get: ClassVar[str] = "Correct the source's paths in the hub file."
    public: ClassVar[bool] = False
    synthetic: ClassVar[bool] = False

    @property
    def title(self) -> str:
        return self.alias or self.name

    @property
    def cohort_name(self) -> str:
        """What comes before the slash in the ids of its patients."""
        return self.cohort.strip().casefold() or (self.name if self.public else USERS_COHORT)

    def listing(self, setting: Setting) -> "Listing":
        return Listing(self, Grades(setting.classes, setting.relabel, {}))

    def paths(self) -> tuple[str, ...]:
        """The paths that the hub file gives for it."""
        return ()

    def read(self, setting: Setting) -> "Listing":
        """Raises NotFound if the dataset is not there."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Dataset(Source):
    """A source of files."""

    path: str = option("", "Its folder. Default: search under --data.")
    part: Literal["all", "train", "val", "test"] = option("all", "Use one part of its own split.")
    grades: dict[str, int | str] = option({}, "The grade, or `drop`, for each of its own words.")

    def paths(self) -> tuple[str, ...]:
        return (self.path,) if self.path else ()

    def wants(self, split: SplitName | None) -> bool:
        return self.part in ("all", split or "train")

    def listing(self, setting: Setting) -> "Listing":
        return Listing(self, Grades(setting.classes, setting.relabel, self.grades))


class Listing:
    """A source's photos. Names and patients are given without the title and the cohort."""

    def __init__(self, source: Source, grades: Grades) -> None:
        self.photos: list[Photo] = []
        self.rejected: list[Rejected] = []
        self._title, self._cohort, self._grades = source.title, source.cohort_name, grades
        self._seen: dict[str, tuple[str, object]] = {}

    def add(
        self,
        name: str,
        grade: str,
        origin: Origin | None,
        place: str,
        patient: str | None = None,
        split: SplitName | None = None,
    ) -> None:
        """`origin` is None if the file is missing. `place` says where the grade was read."""
        with located(place):
            label = self._grades.label(grade) if grade else None
            if name in self._seen:
                earlier_place, earlier = self._seen[name]
                if earlier != (label, patient, split):
                    raise InputError(
                        f'"{name}" has another grade, patient or split in {earlier_place}. Keep one of them.'
                    )
                return
        self._seen[name] = place, (label, patient, split)
        if label is None:
            self.reject(name, f"grade left out: {grade}" if grade else "no grade")
        elif origin is None:
            self.reject(name, "missing file", lost=True)
        else:
            known_patient = f"{self._cohort}/{patient}" if patient else None
            self.photos.append(Photo(f"{self._title}/{name}", label, origin, known_patient, split))

    def reject(self, name: str, reason: str, lost: bool = False) -> None:
        self.rejected.append(Rejected(f"{self._title}/{name}", reason, lost))


def patient_in_name(name: str) -> str | None:
    """EyePACS calls a patient's eyes `16_left` and `16_right`, and so do its many repacks."""
    return match[1] if (match := _EYE.search(name.replace("\\", "/"))) else None
