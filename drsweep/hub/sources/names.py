"""What the names of photos tell: the patient, the eye, and the original of an augmented version."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache

from drsweep.errors import InputError
from drsweep.hub.grades import plain, split_named
from drsweep.hub.photos import Side

NONE = "none"
"""As a source's `patient` or `patient_pattern`, it says that no column, or no name, has the patient."""

PHOTO_SUFFIX = re.compile(r"\.(jpe?g|png|tiff?|bmp|dcm|dicom)$", re.IGNORECASE)
MAX_PHOTOS_PER_PATIENT = 40
"""On average. Larger groups are sites, cameras or classes."""

_VERSION = re.compile(
    r"(?:[_.](?:jpe?g|png|tiff?|bmp))?\.rf\.[0-9a-z]{8,}"  # Roboflow
    r"|-600-(?!O[DSIE]\b|[LR][ET]?\b)[A-Z]{1,3}$"
    r"|[ _-](?:aug(?:mented)?[_-]?\d{0,4}|[hv]?flip(?:ped)?(?:[_-]?[hv])?|mirror(?:ed)?"
    r"|rot(?:ated?)?[_-]?-?\d{1,3})$"
    r"|^aug(?:mented)?_(?:\d{1,2}_(?=.*\d))?",
    re.IGNORECASE,
)
# OI is Spanish for the left eye, and OE Portuguese.
_EYE = re.compile(
    r"(?<![a-z])(?!^[lr]\d|[lr]\d{3})"  # r12 and img_r012 only count photos
    r"(?:(?P<left>left|o[sie]|l[et]?)|right|od|r[et]?)(?:[ _-]?eye)?(?:\d{1,2}(?!\d))?(?![a-z])"
)
_DATE = re.compile(
    r"(?<![a-z\d])(?:(?:19|20)\d\d([-_./]?)(?:0[1-9]|1[0-2])\1(?:0[1-9]|[12]\d|3[01])"
    r"|\d\d?([-./])\d\d?\2(?:19|20)\d\d)(?![a-z\d])"
)
_WORD = re.compile(r"[^\W\d_]+[ _-]\d+(?![^\W_])|\d+(?=[a-z]$)|[^\W_]+")  # P_012 is one word, and 12a is two
_PATIENT_WORD = re.compile(r"(?:patient|pat|pt|p|pid|subject|subj|sub|participant|mrn)[ _-]?\d+")
_LONG_ID = re.compile(r"(?!(19|20)\d\d$)(?=.*\d).{3,}")  # not a year, an age or a count of shots
_SHOT = re.compile(r"[ _.-]+\(?(\d\d?|[a-z])\)?$")
_BATCH = re.compile(r"(?:batch|part|fold|set|site|cent(?:er|re)|camera|class|grade|images?|visit)[ _-]?\d+")


def stem(path: str) -> str:
    return PHOTO_SUFFIX.sub("", path.rpartition("/")[2])


def eye_in_name(name: str) -> Side | None:
    """Return the eye in a file's name, a heading or a cell, as in `16_left`, `12_r1` and `OS grade`."""
    sides = {bool(match["left"]) for match in _EYE.finditer(_original(name))}
    return ("left" if sides.pop() else "right") if len(sides) == 1 else None


def versions_in_names(paths: Sequence[str]) -> dict[str, str]:
    """Map each path of an augmented version, or of a photo that has some, to that photo's name."""
    originals = {path: _original(path) for path in paths}
    varied = {original for path, original in originals.items() if original != stem(path).casefold()}
    if not varied:
        return {}
    # The repack that has NAME-600-FA calls the photo itself NAME-600.
    candidates = ((path, name) for path, own in originals.items() for name in (own.removesuffix("-600"), own))
    return {path: name for path, name in candidates if name in varied}


def patients_in_names(
    paths: Sequence[str], pattern: str = "", ask: bool = True, grades: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return the patient of each path that names one, by `pattern` or else by a common form.

    If `ask`, names that fall into groups in no known form are an InputError. `grades` gives each path's class
    as written, so that the folders of classes are not taken for those of patients.
    """
    if pattern.casefold() == NONE:
        return {}
    if pattern:
        return _by_pattern(paths, pattern, grades or {})
    originals = {path: _original(path) for path in paths}
    folders = _patient_folders(originals, grades or {})
    sided = {path: name if folders else _with_eye_of_folder(path, name) for path, name in originals.items()}
    names = dict.fromkeys(sided.values())
    named = _beside_eyes(names)
    named |= _called_patients([name for name in names if name not in named])
    patients = _with_folders({path: named[name] for path, name in sided.items() if name in named}, folders)
    if ask:
        unknown = dict.fromkeys(name for path, name in originals.items() if path not in patients)
        found = {name: patients.get(path, name) for path, name in originals.items() if path not in folders}
        _ask_about_later_ids({name: who for name, who in found.items() if not _PATIENT_WORD.fullmatch(who)})
        _ask_about_groups(unknown)
        _ask_about_further_shots(unknown)
    return patients


def compiled_pattern(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"`patient_pattern` is not a regular expression ({error}). Correct it.") from None
    if not compiled.groups:
        raise ValueError(r"`patient_pattern` needs brackets around the patient's id, as in '(\d+)_'.")
    return compiled


@lru_cache(maxsize=2**17)
def _original(path: str) -> str:
    name, count = stem(path), 1
    while count:
        name, count = _VERSION.subn("", name)
    return (name or stem(path)).casefold()


def _with_eye_of_folder(path: str, name: str) -> str:
    """Read `left/12.jpg` as `left_12`."""
    folder = path.rpartition("/")[0].rpartition("/")[2].casefold()
    return f"{folder}_{name}" if _EYE.fullmatch(folder) and not _EYE.search(name) else name


def _words(name: str) -> list[str]:
    """Return the words of a name, but for the eye and any date."""
    return _WORD.findall(_DATE.sub(" ", _EYE.sub(" ", name)).strip(" _-."))


def _by_pattern(paths: Sequence[str], pattern: str, grades: Mapping[str, str]) -> dict[str, str]:
    compiled, patients = compiled_pattern(pattern), {}
    for path in paths:
        match = compiled.search(path) or compiled.search(path.rpartition("/")[2])
        if match is None:
            raise InputError(
                f'`patient_pattern` does not match "{path}". Correct it, or end it with |$ '
                "if some names have no patient."
            )
        if match[1]:
            patients[path] = match[1]
    if paths and not patients:
        raise InputError(f'`patient_pattern` finds no patient in names like "{paths[0]}". Correct it.')
    if patients and all(patient == grades.get(path) for path, patient in patients.items()):
        raise InputError(f'`patient_pattern` finds the class in "{paths[0]}". Make it find the patient.')
    return patients


def _could_be_patients(ids: Collection[str], at_least: float) -> bool:
    return len(set(ids)) >= max(at_least, len(ids) / MAX_PHOTOS_PER_PATIENT)


def _columns(names: Iterable[str]) -> list[list[dict[str, str]]]:
    """Group names by their count of words, and return each group's first words, second words and so on."""
    shapes: dict[int, dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        words = _words(name)
        shapes[len(words)][name] = words
    return [
        [{name: words[place] for name, words in shape.items()} for place in range(count)]
        for count, shape in shapes.items()
    ]


def _beside_eyes(names: Collection[str]) -> dict[str, str]:
    """Find the patient in each name that gives the eye: the first word that varies as an id would."""
    eyes = {name: match for name in names if (match := _EYE.search(name)) and match[0] != name}
    found = {}
    for name, match in eyes.items():
        if (before := name[: match.start()].rstrip(" _-.")).isdigit():
            found[name] = before  # even where it reads as a date
    patients = found if _could_be_patients(found.values(), 1) else {}
    for columns in _columns(name for name in eyes if name not in patients):
        for column in columns:
            ids = column.values()
            numbered = all(re.search(r"\d", word) for word in set(ids))
            if _could_be_patients(ids, min(5, len(ids) / 8) if numbered else 5):
                patients |= column
                break
    # In OD_0001 and OS_0002 the number only counts photos.
    late = {name: word for name, word in patients.items() if word not in name[: eyes[name].start()]}
    return (
        patients if _share_repeated(late.values()) else {n: w for n, w in patients.items() if n not in late}
    )


def _called_patients(names: Collection[str]) -> dict[str, str]:
    """Find ids that are called a patient's, as in `patient12_3`. A bare `p12` may as well be photo 12."""
    found = {
        name: word
        for name in names
        for word in reversed(_words(name))
        if _PATIENT_WORD.fullmatch(word) and not (word == name and word[1].isdigit())
    }
    return found if _could_be_patients(found.values(), 2) else {}


def _patient_folders(originals: Mapping[str, str], grades: Mapping[str, str]) -> dict[str, str]:
    """Return the outermost level of folders that is as many and as small as patients' folders are."""
    nested = [path for path in originals if "/" in path]
    folders = {path: [part for part in path.split("/")[:-1] if not split_named(part)] for path in nested}
    classes = {
        path: next((part for part in parts if plain(part) == plain(grades.get(path, ""))), None)
        for path, parts in folders.items()
    }
    if all(classes.values()):
        for path, parts in folders.items():
            parts.remove(str(classes[path]))
    for depth in range(max(map(len, folders.values()), default=0)):
        level = {path: parts[depth] for path, parts in folders.items() if len(parts) > depth}
        names = {folder.casefold() for folder in level.values()}
        if any(_BATCH.fullmatch(name) or (_DATE.fullmatch(name) and not name.isdigit()) for name in names):
            continue
        photos = {(folder, originals[path]): folder for path, folder in level.items()}
        if _could_be_patients(photos.values(), 2 if all(map(_PATIENT_WORD.fullmatch, names)) else 8):
            return level
    return {}


def _with_folders(named: dict[str, str], folders: dict[str, str]) -> dict[str, str]:
    """Take each folder for the patient, unless that would part photos whose names join them."""
    pairs = {(named[path], folder) for path, folder in folders.items() if path in named}
    names, holders = {name for name, _ in pairs}, {folder for _, folder in pairs}
    if len(pairs) == len(names) == len(holders):  # they agree, and the name's spelling is the barer
        spelling = {folder: name for name, folder in pairs}
        return {path: spelling.get(folder, folder) for path, folder in folders.items()} | named
    return named | folders if len(pairs) == len(names) or len(holders) > len(names) else folders | named


def _share_repeated(ids: Collection[str]) -> float:
    return sum(count for count in Counter(ids).values() if count > 1) / max(len(ids), 1)


def _ask_about_groups(names: Collection[str]) -> None:
    for columns in _columns(names):
        for column in columns[:-1]:  # a last word that repeats counts the photos of each group
            if not _could_be_patients(column.values(), 8):
                continue
            if _share_repeated(column.values()) >= 0.25 and len(column) >= len(names) / 4:
                raise _question(column)
            break


def _ask_about_later_ids(patients: Mapping[str, str]) -> None:
    """Ask where a later word joins more names than their patients do, as in `0001_4711_OD`."""
    for columns in _columns(patients):
        varied = [column for column in columns if _could_be_patients(column.values(), 8)]
        for column in varied[1:]:
            ids = set(column.values())
            are_fewer = 16 <= len(ids) <= 0.9 * len({patients[name] for name in column})
            if are_fewer and all(map(_LONG_ID.fullmatch, ids)):
                raise _question(column)


def _ask_about_further_shots(names: Collection[str]) -> None:
    """Ask where names extend other names, as `4711_2` does `4711`."""
    firsts = {name: first for name in names if (first := _SHOT.sub("", name)) != name and first in names}
    if len(set(firsts.values())) >= 8:
        raise _question({first: first for first in firsts.values()} | firsts)


def _question(words: Mapping[str, str]) -> InputError:
    """Ask whether the word that each name is mapped to is its patient."""
    shared = Counter(words.values()).most_common(1)[0][0]
    first, second, *_ = (name for name, word in words.items() if word == shared)
    return InputError(
        f'the names fall into groups, as "{first}" and "{second}" share "{shared}". If that is '
        f"the patient, give the source `patient_pattern: '{_pattern_for(first, shared)}'`. "
        "If not, give it `patient_pattern: none`."
    )


def _pattern_for(name: str, word: str) -> str:
    """Return a pattern that finds the word at the same place in other names."""
    place = re.search(rf"(?<![^\W_]){re.escape(word)}", name)
    before = len(re.findall(r"[ _.-]+", name[: place.start()])) if place else 0
    token = r"[^/ _.-]+"
    group = r"\d+" if word.isdigit() else "[ _-]".join([token] * len(re.split(r"[ _-]", word)))
    return "(?:^|/)" + f"{token}[ _.-]+" * before + f"({group})[^/]*$"
