"""Finding the photos that are copies of each other, or show one eye. docs/copies.md gives the method."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from drsweep.hub.copies.alignment import Agreement, agreement, best_flip_or_turn, between_thumbnails
from drsweep.hub.copies.candidates import pairs_by_keypoints, pairs_by_pattern
from drsweep.hub.copies.keypoints import fit_keypoints
from drsweep.hub.copies.patterns import FORMAT_1, pattern_of
from drsweep.hub.copies.signatures import SIGNATURE, thumbnail_of

# docs/copies.md has the measurements behind these.
_MIN_PATTERN = 0.65
_FEW_INLIERS, _MANY_INLIERS = 4, 10
_SAME_EYE = Agreement(overall=0.65, worst_tile=0.4, middle=0.35, drift=4)
_SAME_EYE_BY_FEW = Agreement(overall=0.82, worst_tile=0.7, middle=0.35, drift=2)
_SAME_PHOTO = Agreement(overall=0.8, worst_tile=0.65, middle=0.5, drift=0.35)
_SAME_COLOUR = 6
_FORMAT_1_ON_BLACK, _FORMAT_1_OTHERWISE = 0.85, 0.97

_MAX_FAILURES = 12
"""A photo whose likeliest partners have all been refused is compared no further, which bounds the cost."""

T = TypeVar("T")
Pairs = list[tuple[int, int]]
Dedupe = Literal["similar", "identical"]


class Marks(NamedTuple):
    sha256: str
    signature: bytes


class Matches(NamedTuple):
    copies: Sequence[Sequence[str]] = ()
    """Groups of ids that are one photo: the same file, or saved again, resized, flipped or turned by 90°."""
    look_alikes: Sequence[Sequence[str]] = ()
    """Groups that show one eye: rotated, zoomed, recoloured or shot twice. They include their copies."""


def find_matches(
    marks: Mapping[str, Marks], dedupe: Dedupe = "similar", known: Container[str] = ()
) -> Matches:
    """Group the photos that are copies, and those that show one eye.

    Under `identical`, only identical files are copies, and all other matches are look-alikes.

    Args:
        marks: Each photo's checksum and signature, by its id.
        dedupe: What counts as a copy, as in a hub file.
        known: Ids that need not be compared with each other. Their groups may then be incomplete.

    Example:
        find_matches({line.id: Marks(line.sha256, line.signature) for line in ledger if line.sha256}).copies
    """
    by_content = grouped((marks[name].sha256, name) for name in sorted(marks))
    same_photo = [ids for ids in by_content.values() if len(ids) > 1]
    # One file may come with a signature of each format, from two ledgers.
    signed = {(marks[name].sha256, len(marks[name].signature)): name for name in sorted(marks, reverse=True)}
    names, old_names = (
        sorted(name for (_, length), name in signed.items() if length == layout.itemsize)
        for layout in (SIGNATURE, FORMAT_1)
    )
    signatures = np.frombuffer(b"".join(marks[name].signature for name in names), SIGNATURE)
    old_signatures = np.frombuffer(b"".join(marks[name].signature for name in old_names), FORMAT_1)
    alike = list(_format_1_pairs(signatures, old_signatures))
    copy_pairs, eye_pairs = _confirmed_pairs(
        signatures, [pair for pair in alike if max(pair) < len(signatures)], [name in known for name in names]
    )
    # A signature in format 1 allows no second test, so it never makes a copy.
    eye_pairs += [pair for pair in alike if max(pair) >= len(signatures)]
    names += old_names
    if dedupe == "similar":
        same_photo += [[names[first], names[second]] for first, second in copy_pairs]
    copies = _groups(same_photo)
    listed = set(map(tuple, copies))
    eyes = _groups(same_photo + [[names[first], names[second]] for first, second in eye_pairs])
    return Matches(copies, [ids for ids in eyes if tuple(ids) not in listed])


def grouped(pairs: Iterable[tuple[str | None, T]]) -> dict[str, list[T]]:
    """Collect the items by the name that each comes after. Those with no name are left out."""
    groups = defaultdict(list)
    for name, item in pairs:
        if name:
            groups[name].append(item)
    return groups


def linked(links: Iterable[Sequence[str]]) -> dict[str, str]:
    """Map each name in the links to the first in the alphabet of all the names that it is linked to."""
    sets = _DisjointSets()
    for names in links:
        sets.join(*names)
    return {name: sets.root(name) for name in sets.parents}


class _DisjointSets:
    def __init__(self) -> None:
        self.parents: dict[Any, Any] = {}

    def root(self, member: Any) -> Any:
        """Return the least member of its set."""
        while (parent := self.parents.setdefault(member, member)) != member:
            self.parents[member] = self.parents[parent]  # halves the path, which keeps later look-ups short
            member = self.parents[member]
        return member

    def join(self, *members: Any) -> None:
        roots = [self.root(member) for member in members]
        self.parents.update(dict.fromkeys(roots, min(roots)))


def _groups(links: Iterable[Sequence[str]]) -> list[list[str]]:
    return list(grouped((first, name) for name, first in sorted(linked(links).items())).values())


def _confirmed_pairs(signatures: Any, proposed: Pairs, is_known: Sequence[bool]) -> tuple[Pairs, Pairs]:
    """Return the pairs of rows that are one photo, and those that show one eye, which link the former too."""
    if len(signatures) < 2:
        return [], []
    patterns = np.stack([pattern_of(thumbnail_of(each)[0]) for each in signatures])
    eyes, photos = _DisjointSets(), _DisjointSets()
    failures: Counter[int] = Counter()
    copy_pairs = set()
    by_pattern = [(first, second) for _, first, second in pairs_by_pattern(patterns, _MIN_PATTERN)]

    def to_compare(pairs: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
        return ((first, second) for first, second in pairs if not (is_known[first] and is_known[second]))

    for first, second in to_compare(dict.fromkeys(by_pattern + proposed)):
        one, other = signatures[first], signatures[second]
        may_be_copy = _same_colour(one, other) and photos.root(first) != photos.root(second)
        is_open = may_be_copy or eyes.root(first) != eyes.root(second)
        if not is_open or min(failures[first], failures[second]) >= _MAX_FAILURES:
            continue
        is_one_eye = _reaches(_agreement_in_place(one, other), _SAME_EYE)
        if is_one_eye:
            eyes.join(first, second)
        if is_one_eye and may_be_copy and _is_copy(one, other):
            photos.join(first, second)
            copy_pairs.add((first, second))
        else:
            failures.update((first, second))
    failures.clear()
    for first, second in to_compare(pairs_by_keypoints(signatures["keypoints"])):
        if eyes.root(first) != eyes.root(second) and min(failures[first], failures[second]) < _MAX_FAILURES:
            if _show_one_eye(signatures[first], signatures[second]):
                eyes.join(first, second)
            else:
                failures.update((first, second))
    # Each copy has to match the first of its group itself, so that no chain of small changes loses a photo.
    copies = [
        (first, row)
        for row in photos.parents
        if (first := photos.root(row)) != row
        and ((first, row) in copy_pairs or _is_copy(signatures[first], signatures[row]))
    ]
    return copies, [(eyes.root(row), row) for row in eyes.parents if eyes.root(row) != row]


def _show_one_eye(first: np.void, second: np.void) -> bool:
    fit = fit_keypoints(first["keypoints"], second["keypoints"])
    if fit is None or fit.inliers < _FEW_INLIERS:
        return False
    found = agreement(first, second, between_thumbnails(first, second, fit.matrix))
    return _reaches(found, _SAME_EYE if fit.inliers >= _MANY_INLIERS else _SAME_EYE_BY_FEW)


def _is_copy(first: np.void, second: np.void) -> bool:
    """Return whether they are one photo.

    Either may be laid over the other, as resampling a noisy one blurs it.
    """
    both_ways = (_agreement_in_place(*pair) for pair in ((first, second), (second, first)))
    return _same_colour(first, second) and any(_reaches(found, _SAME_PHOTO) for found in both_ways)


def _agreement_in_place(first: np.void, second: np.void) -> Agreement:
    return agreement(first, second, best_flip_or_turn(first, second))


def _same_colour(first: np.void, second: np.void) -> bool:
    return bool(np.abs(first["colour"].astype(int) - second["colour"]).max() <= _SAME_COLOUR)


def _reaches(found: Agreement, limit: Agreement) -> bool:
    correlates = all(value >= least for value, least in zip(found[:-1], limit[:-1], strict=True))
    return correlates and found.drift <= limit.drift


def _format_1_pairs(signatures: Any, old_signatures: Any) -> Iterator[tuple[int, int]]:
    """Yield the pairs with alike patterns in format 1. `old_signatures` are numbered last."""
    patterns = np.concatenate([signatures["format_1_pattern"], old_signatures["pattern"]])
    for score, first, second in pairs_by_pattern(patterns, _FORMAT_1_ON_BLACK):
        # On another surround that pattern is mostly the rim, which different eyes share.
        if first >= len(signatures) or signatures["on_black"][first] or score >= _FORMAT_1_OTHERWISE:
            yield first, second
