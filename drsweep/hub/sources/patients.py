"""Telling who the patient is: the spelling of an id, and the column that holds the ids."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import groupby

from drsweep.errors import InputError
from drsweep.hub.sources.label_file import NO_VALUE, LabelTable, heading
from drsweep.hub.sources.names import MAX_PHOTOS_PER_PATIENT

_ID_WORD = "(ids?|u?uid|guid|identifier|no|nr|num|number|code|key|ref|hash|pseudonym)"
_PATIENTS = re.compile(r"patient(id|no|number)?|subject(id)?")
_ALSO_PATIENTS = re.compile(
    rf"(anon|anonymi[sz]ed|hashed|study|unique)?(patients?|subject|participant|person){_ID_WORD}?"
    rf"|(pat|pt|subj){_ID_WORD}|(patient)?(mrn|medicalrecord){_ID_WORD}?|nhs{_ID_WORD}"
)
_PATIENTS_NAMES = re.compile(r"(patient|subject|participant)name")
_MAY_BE_PATIENTS = re.compile(
    rf"\w*(patient|pa[cz]iente?|subject|participant|person|mrn)(en|s)?({_ID_WORD}|name)?"
    rf"|(case|record|hospital|chart|pat|pt)(s|{_ID_WORD}|name)|pid|uhid"
)
_OTHER_THINGS = frozenset(
    """age sex gender date day month year years time timestamp datetime camera device model site centre center
    clinic hospital country city region quality gradable grader reader doctor operator grade level score label
    diagnosis eye side laterality field width height size resolution weight bmi hba duration pressure sbp dbp
    iop acuity va comment comments note notes remark remarks fold split batch ethnicity race""".split()  # noqa: SIM905
)
_ID = re.compile(r"(?!(19|20)\d\d$)\d{4,}(\.0)?|(?=.*\d)(?=.*[^\W\d_])[\w-]{3,}|\d+(-\d+)+")
_NO_ID = re.compile(  # a date, a time, a fraction or a sentence
    r"\d{1,4}[-./]\d\d?[-./]\d{1,4}.*|.*\d:\d\d.*|[-+]?\d*[.,]\d*[1-9]\d*|\d+/\d+|(\S+ ){4}.*"
)


def patient_id(cohort: str, written: str) -> str:
    """Return `cohort/id`, whatever the id's case and spaces, and however a spreadsheet saved its number."""
    if written.isascii() and written.isdigit():
        return f"{cohort}/{written.lstrip('0') or '0'}"
    text = "".join(unicodedata.normalize("NFKC", written).casefold().replace("\\", "/").split())
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[,.]\d{3})+)(?:[.,]00?)?", text)
    return f"{cohort}/" + ((re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else text)


def patient_column(table: LabelTable, used: Collection[int]) -> int | None:
    """Return the column whose heading says that it holds patients. One that only may is asked about."""
    unused = [place for place in range(len(table.header)) if place not in used]
    headings = {place: heading(table.header[place]) for place in unused}
    for form in (_PATIENTS, _ALSO_PATIENTS, _PATIENTS_NAMES):
        found = [place for place in unused if form.fullmatch(headings[place]) and any(table.column(place))]
        if len(found) > 1:
            first, second = (table.header[place] for place in found[:2])
            raise InputError(
                f'{table.file}: both "{first}" and "{second}" could be the patient column. '
                f"Choose one, as with `patient: {_as_yaml(first)}`."
            )
        if found:
            return found[0]
    for place in unused:
        title = table.header[place]
        ids = [cell for cell in table.column(place) if cell.casefold() not in NO_VALUE]
        is_varied = len(set(ids)) > max(3, len(ids) / MAX_PHOTOS_PER_PATIENT)
        if is_varied and _MAY_BE_PATIENTS.fullmatch(headings[place]):
            why = ""
        elif is_varied and not _is_something_else(title) and _repeat_like_patients(ids):
            why = f", as its {len(set(ids)):,} values repeat over {len(ids):,} rows"
        else:
            continue
        named = f"`patient: {_as_yaml(title)}`" if title else "a heading for it in `patient`"
        raise InputError(
            f'{table.file}: the column "{title or place + 1}" may name the patients{why}. '
            f"If so, give the source {named}. If no column does, give it `patient: none`."
        )
    return None


def _as_yaml(title: str) -> str:
    """Quote a heading that YAML would read otherwise, such as `Chart #`."""
    return title if re.fullmatch(r"[^\W\d][\w .-]*", title) else json.dumps(title, ensure_ascii=False)


def _is_something_else(title: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", title).casefold())
    return not _OTHER_THINGS.isdisjoint(words)


def _repeat_like_patients(ids: Sequence[str]) -> bool:
    """Tell ids from measurements, which are short numbers that recur by chance anywhere in the file."""
    counts = Counter(ids)
    repeated = sum(count for count in counts.values() if count > 1) / len(ids)
    if (
        len(counts) < 8
        or not repeated
        or sum(bool(_NO_ID.fullmatch(value)) for value in counts) > len(counts) / 2
    ):
        return False
    if all(_ID.fullmatch(value) for value in counts):
        return repeated >= 0.1
    are_neighbours = sum(1 for _ in groupby(ids)) <= len(counts) + 0.2 * (len(ids) - len(counts))
    are_as_many = Counter(counts.values()).most_common(1)[0][1] >= 0.8 * len(counts)
    return repeated >= 0.4 and (are_neighbours or are_as_many)
