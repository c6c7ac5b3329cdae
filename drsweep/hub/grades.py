"""What a cell of a label file, or a folder's name, means as a class of the hub."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from drsweep.classes import DR_GRADES, Classes
from drsweep.errors import InputError
from drsweep.store.hubs import SplitName

GradeMap = Mapping[str, int | str]

DROP = "drop"
UNGRADABLE = "ungradable"

_DR_WORDS = {
    word: str(grade)
    for grade, words in enumerate(
        [
            "none nodr normal healthy",
            "mild milddr mildnpdr",
            "moderate moderatedr moderatenpdr",
            "severe severedr severenpdr",
            "proliferative proliferativedr proliferate proliferatedr pdr",
        ]
    )
    for word in words.split()
}
# RETFound's folders start with a letter that sorts them, and other repacks with the grade.
_DR_WORDS |= {
    first + word: grade
    for word, grade in _DR_WORDS.items()
    for first in (grade, "abcde"[int(grade)] * word.endswith("dr"))
}
_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "valset", "validationset"), "val"),
    **dict.fromkeys(("test", "testing", "testset", "testingset"), "test"),
}


@lru_cache(maxsize=4096)
def plain(text: object) -> str:
    """Normalise text for comparing: `No_DR` is `no dr`, and `2.0` is `2`, but `2.5` and `2+` are not."""
    word = unicodedata.normalize("NFKC", str(text)).strip().casefold()
    if number := re.fullmatch(r"0*(\d+)(?:[.,]0+)?(?:e\+0+)?", word):
        return number[1]
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "", word) if re.search(r"[^\W\d_]", word) else word


def split_named(text: str) -> SplitName | None:
    return _SPLIT_WORDS.get(plain(text).rstrip("."))


class Grades:
    """Reads a grade through a source's `grades`, then the hub's `relabel`, then the hub's classes."""

    def __init__(self, classes: Classes, relabel: GradeMap, words: GradeMap) -> None:
        self._classes = classes
        self._words = {plain(word): plain(meaning) for word, meaning in words.items()}
        self._relabel = {_as_number(plain(grade)): plain(meaning) for grade, meaning in relabel.items()}
        numbers = {str(label): label for label in range(len(classes))}
        names = {plain(name): label for label, name in enumerate(classes.names)}
        # Where the classes are called 1 to 5, a 0 is not the first of them.
        self._numbered = all(numbers.get(name) == label for name, label in names.items() if name.isdigit())
        self._labels = numbers if self._numbered else {}
        if classes.names[:5] == DR_GRADES.names:
            self._labels |= {word: int(grade) for word, grade in _DR_WORDS.items()}
        self._labels |= names

    def label(self, text: str) -> int | None:
        """Return the class of a grade, or None if the hub leaves that grade out."""
        word = self._words.get(plain(text), plain(text))
        if self._relabel and word != DROP:
            if _as_number(word) in self._relabel:
                word = self._relabel[_as_number(word)]
            elif word != UNGRADABLE:
                raise InputError(f'the grade "{text[:40]}" is not in `relabel`. Correct it, or add it there.')
        return self.class_named(word, shown=text)

    def class_named(self, word: str, shown: str) -> int | None:
        if word in self._labels:
            return self._labels[word]
        if word in (DROP, UNGRADABLE):
            return None
        names = ", ".join(self._classes.names)
        known = f"0 to {len(self._classes) - 1} ({names})" if self._numbered else names
        raise InputError(
            f'the grade "{shown[:40]}" is not one of {known}. '
            "Correct it, or say what it means with `classes`, `relabel` or the source's `grades`."
        )


def _as_number(word: str) -> str:
    return _DR_WORDS.get(word, word)
