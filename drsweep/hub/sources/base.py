"""What every source is asked for: its photos and their labels, without reading a photo."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from drsweep.classes import Classes
from drsweep.errors import InputError, located
from drsweep.hub.grades import GradeMap, Grades
from drsweep.hub.imaging.dicom import DicomFile, DicomHeader, read_headers
from drsweep.hub.photos import Origin, Photo, Rejected, Side
from drsweep.hub.sources.names import (
    MAX_PHOTOS_PER_PATIENT,
    NONE,
    compiled_pattern,
    eye_in_name,
    patients_in_names,
    versions_in_names,
)
from drsweep.hub.sources.patients import patient_id
from drsweep.hub.sources.places import NotFound, Places
from drsweep.options import Component, option
from drsweep.progress import Progress
from drsweep.store.hubs import SplitName
from drsweep.text import one_line

USERS_COHORT = "table"
"""The cohort of every source that is not a public dataset, unless its `cohort` says otherwise."""

_NO_HEADER = DicomHeader()


@dataclass(frozen=True)
class Setting:
    """What a source knows of the hub that reads it.

    Example:
        folder = setting.places.folder(self.path)
    """

    places: Places
    classes: Classes
    relabel: GradeMap = field(default_factory=dict)
    official_split: bool = False
    """Whether the hub file asks for the sources' own split. They report it either way."""
    may_download: bool = False
    progress: Progress = field(default_factory=Progress)
    size: int = 0
    """The side of the hub's images, for a dataset that comes in several sizes."""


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
        return one_line(self.cohort.strip().casefold().replace("/", "-")) or (
            self.name if self.public else USERS_COHORT
        )

    def listing(self, setting: Setting) -> "Listing":
        return Listing(self, Grades(setting.classes, setting.relabel, {}))

    def paths(self) -> tuple[str, ...]:
        """Return the paths that the hub file gives for it."""
        return ()

    def read(self, setting: Setting) -> "Listing":
        """List the photos. Raises NotFound if none of the dataset is there, and InputError if a part is."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Dataset(Source):
    """A source of files.

    Example:
        @register("visits")
        @dataclass(frozen=True)
        class Visits(Dataset):
            def list_photos(self, listing, setting):
                folder = setting.places.folder(self.path)
                files = PhotoFiles(folder, listing)
                for visit in json.loads(folder.read("visits.json")):
                    files.add(visit["photo"], str(visit["grade"]), place="visits.json")
    """

    path: str = option("", "Its folder. Default: search under --data.")
    part: Literal["all", "train", "val", "test"] = option("all", "Use one part of its own split.")
    grades: dict[str, int | str] = option({}, "The grade, or `drop`, for each of its own words.")
    patient_pattern: str = option(
        "", "A regular expression whose first group finds the patient in a photo's path, or `none`."
    )
    attributes: tuple[str, ...] = option(
        (), "Columns of its labels to keep, as in [camera, sex].", max_length=64
    )

    def __post_init__(self) -> None:
        if self.has_pattern:
            compiled_pattern(self.patient_pattern)

    @property
    def has_pattern(self) -> bool:
        return self.patient_pattern.casefold() not in ("", NONE)

    def paths(self) -> tuple[str, ...]:
        return (self.path,) if self.path else ()

    def wants(self, split: SplitName | None) -> bool:
        return self.part in ("all", split or "train")

    def listing(self, setting: Setting) -> "Listing":
        return Listing(self, Grades(setting.classes, setting.relabel, self.grades))

    def read(self, setting: Setting) -> "Listing":
        listing = self.listing(setting)
        try:
            self.list_photos(listing, setting)
            with located(self.title):
                notes = listing.identify(self.patient_pattern, ask=not self.public)
            if self.attributes and any(not photo.attributes for photo in listing.photos):
                raise InputError(f"{self.title}: its labels have no columns to keep. Leave `attributes` out.")
        except (InputError, NotFound) as error:
            error.args = (one_line(str(error)),)  # it may quote any cell, or any file's name
            raise
        for note in notes:
            setting.progress.note(one_line(f"{self.title}: {note}"))
        return listing

    def list_photos(self, listing: "Listing", setting: Setting) -> None:
        """Add every photo that `part` asks for to the listing."""
        raise NotImplementedError


@dataclass(slots=True)
class Details:
    """What a source knows of a photo besides its name, grade, patient and split."""

    path: str = ""
    """Its file, from the source's folder of photos."""
    written: str = ""
    """Its name in the label file."""
    eye: Side | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    row: str = ""
    """Shared by the photos of one row of a label file, which are one patient's."""


class Listing:
    """A source's photos. Names and patients are given without the title and the cohort.

    Example:
        listing.add("17_left", "2", origin, place="grades.csv, line 18", patient="17")
    """

    def __init__(self, source: Source, grades: Grades) -> None:
        self.photos: list[Photo] = []
        self.rejected: list[Rejected] = []
        self.labelled_files: set[str] = set()
        self.unlabelled_files: dict[Rejected, str] = {}
        """The stamps of the files in its folder that its labels name, and of those that they do not."""
        self._title, self._cohort, self._grades = source.title, source.cohort_name, grades
        self._seen: dict[str, tuple[str, object]] = {}
        self._details: dict[str, tuple[Details, str]] = {}

    def add(
        self,
        name: str,
        grade: str,
        origin: Origin | None,
        place: str,
        patient: str | None = None,
        split: SplitName | None = None,
        details: Details | None = None,
    ) -> None:
        """Add a photo, whose `origin` is None if its file is missing.

        `place` says where the grade was read.
        """
        name, details = one_line(name), details or Details()
        known_patient = self._patient(patient)
        with located(place):
            label = self._grades.label(grade) if grade else None
            if name in self._seen:
                earlier_place, earlier = self._seen[name]
                if earlier != (label, known_patient, split):
                    raise InputError(
                        f'"{name}" has another grade, patient or split in {earlier_place}. Keep one of them.'
                    )
                return
        self._seen[name] = place, (label, known_patient, split)
        if label is None:
            self.reject(name, f"grade left out: {grade}" if grade else "no grade")
        elif origin is None:
            self.reject(name, "missing file", lost=True)
        else:
            photo = Photo(
                f"{self._title}/{name}",
                label,
                origin,
                known_patient,
                split,
                eye=details.eye,
                attributes={one_line(key): _as_attribute(cell) for key, cell in details.attributes.items()},
                own_id=one_line(details.written) or name,
                own_patient=one_line(patient or ""),
            )
            self.photos.append(photo)
            self._details[photo.id] = details, grade

    def reject(self, name: str, reason: str, lost: bool = False) -> None:
        self.rejected.append(Rejected(one_line(f"{self._title}/{name}"), one_line(reason), lost))

    def identify(self, pattern: str, ask: bool) -> list[str]:
        """Fill in what DICOM headers and file names tell of patients, eyes and versions. Returns notes."""
        details = [self._details[photo.id][0] for photo in self.photos]
        paths = [item.path for item in details if item.path]
        grades = {item.path: grade for item, grade in self._details.values()}
        headers = self._dicom_headers()
        stated = {
            item.path: photo.own_patient or headers.get(photo.id, _NO_HEADER).patient
            for photo, item in zip(self.photos, details, strict=True)
        }
        named = {}
        if pattern or not all(stated.values()):
            is_unknown = not any(stated.values()) and not any(item.row for item in details)
            named = patients_in_names(paths, pattern, ask and is_unknown, grades)
        from_rows = _patients_of_rows(details, named)
        versions = versions_in_names(paths)
        for number, (photo, item) in enumerate(zip(self.photos, details, strict=True)):
            written = photo.own_patient or (pattern and named.get(item.path)) or stated[item.path]
            written = written or from_rows.get(item.row) or named.get(item.path, "")
            version = versions.get(item.path)
            self.photos[number] = Photo(
                photo.id,
                photo.label,
                photo.origin,
                photo.patient or self._patient(written),
                photo.official_split,
                version and one_line(f"{self._cohort}/{version}"),
                photo.eye or headers.get(photo.id, _NO_HEADER).eye or eye_in_name(item.path),
                photo.attributes,
                photo.own_id,
                one_line(written),
            )
        guessed = [path for path in named if not stated[path]] if ask and not pattern else []
        return [
            f'patients are read from the names of {len(guessed):,} photos, as "{named[path]}" from "{path}". '
            "If that is wrong, give the source a `patient_pattern`."
            for path in guessed[:1]
        ]

    def _patient(self, written: str | None) -> str | None:
        return one_line(patient_id(self._cohort, written)) if written else None

    def _dicom_headers(self) -> dict[str, DicomHeader]:
        files = {p.id: file for p in self.photos if isinstance(file := p.origin, DicomFile)}
        headers = dict(zip(files, read_headers(list(files.values())), strict=True))
        if (
            len(headers) > MAX_PHOTOS_PER_PATIENT
            and len({header.patient for header in headers.values()}) == 1
        ):
            # An anonymiser gave every file the same id.
            return {name: header._replace(patient="") for name, header in headers.items()}
        return headers


def rejections_of(listings: Collection[Listing]) -> list[Rejected]:
    """Return what the sources reject. Where they share a folder, a photo need be in one label file only."""
    rejected, settled = [], set[str]().union(*(listing.labelled_files for listing in listings))
    for listing in listings:
        unlabelled = listing.unlabelled_files
        rejected += [each for each in listing.rejected if unlabelled.get(each) not in settled]
        settled.update(unlabelled.values())
    return sorted(rejected)


def _as_attribute(cell: str) -> str:
    """Make its spaces plain, or a no-break space would put a photo in a subgroup of its own."""
    return " ".join(one_line(cell).split())


def _patients_of_rows(details: list[Details], named: Mapping[str, str]) -> dict[str, str]:
    """Give each row a patient: the one that its photos' names agree on, or else the row itself."""
    names: dict[str, set[str]] = {}
    for item in details:
        if item.row:
            names.setdefault(item.row, set()).add(named.get(item.path, ""))
    return {row: (found.pop() if len(found) == 1 else "") or row for row, found in names.items()}
