import random
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drsweep.classes import Classes
from drsweep.config.bundled import bundled_files
from drsweep.config.hub_file import load_hub_file
from drsweep.hub.build.notes import note_split
from drsweep.hub.matching import Matches
from drsweep.hub.photos import Photo
from drsweep.hub.selection import select
from drsweep.hub.sources import Phantom
from drsweep.hub.spec import HubSpec, Split
from tests.hub.trees import Log


def hub(**split):
    return HubSpec(name="h", sources=(Phantom(),), split=Split(**split))


def places(spec, photos, matches=None):
    members = select(spec, photos, matches or Matches()).members
    return {each.photo.id: each.rows[0][1] if each.fold is None else each.fold for each in members}


def clinic(count, eyes, sources="a", first=0):
    draw = random.Random(first)
    photos = []
    for patient in range(first, first + count // eyes):
        source, grade = draw.choice(sources), draw.choices(range(5), [49, 10, 27, 5, 8])[0]
        for side in range(eyes):
            label = min(4, grade + (draw.random() < 0.2))
            photos.append(
                Photo(f"{source}/{patient}-{side}", label, None, f"c/{patient}" if eyes > 1 else None)
            )
    return photos


@pytest.mark.parametrize(("eyes", "sources", "folds"), [(1, "a", None), (2, "abc", None), (1, "a", 9)])
def test_a_small_edit_moves_few_photos(eyes, sources, folds):
    photos, spec = clinic(3000, eyes, sources), hub(folds=folds)
    before = places(spec, photos)

    def most_moved(edited):
        after = places(spec, edited)
        moved = Counter(place for name, place in before.items() if place not in ("train", after[name]))
        return max(moved.values(), default=0)

    for at in range(0, 3000, 400):
        regraded = replace(photos[at], label=(photos[at].label + 1) % 5)
        assert most_moved([*photos[:at], regraded, *photos[at + 1 :]]) <= 5
        assert most_moved(photos + clinic(30, eyes, sources, first=5000 + at)) <= 15


@given(st.integers(3, 90), st.integers(1, 12), st.integers(1, 20), st.sampled_from([0.1, 0.2, 1 / 3]))
def test_shares_are_right_however_small_the_strata(count, grades, sources, share):
    photos = [Photo(f"s{number % sources}/{number}", number % grades, None) for number in range(count)]
    split = places(replace(hub(val=share, test=share), classes=Classes(tuple("abcdefghijkl"), 12)), photos)
    for part in ("val", "test"):
        held = Counter(photo.label for photo in photos if split[photo.id] == part)
        assert held.total() >= 1
        assert abs(held.total() - share * count) <= 1
        for label, total in Counter(photo.label for photo in photos).items():
            assert abs(held[label] - share * total) < 1.5


def test_small_sources_are_tested_too_and_a_rare_grade_is_trained_on():
    small = [Photo(f"clinic{number}/0", 0, None) for number in range(300)]
    split = places(hub(), [*small, *clinic(300, 1), Photo("a/rare", 5, None)])
    assert 20 <= sum(split[photo.id] == "test" for photo in small) <= 40
    assert split["a/rare"] == "train"


def test_the_share_of_validation_does_not_move_the_test_set():
    photos = clinic(200, 2)
    first, second = (places(hub(val=val), photos) for val in (0.1, 0.3))
    assert {n for n in first if first[n] == "test"} == {n for n in second if second[n] == "test"}


@pytest.mark.parametrize(
    "split", [{}, {"test": 0.2}, {"official": True}, {"folds": 3}, {"folds": 3, "official": True}]
)
@given(seed=st.integers(0, 999))
def test_patients_versions_and_look_alikes_stay_together(split, seed):
    draw = random.Random(seed)
    photos = [
        Photo(
            f"{'ab'[number % 2]}/{number}",
            draw.randrange(3),
            None,
            draw.choice([None, f"c/{draw.randrange(60)}"]),
            draw.choice(["train"] * 12 + ["val", "test"]) if number % 2 else None,
            version_of=draw.choice([None, None, f"c/{draw.randrange(60)}"]),
        )
        for number in range(2, 120)
    ] + [Photo("b/held", 0, None, None, "test"), Photo("b/checked", 0, None, None, "val")]
    alike = [[photo.id for photo in draw.sample(photos[:-2], 2)] for _ in range(3)]
    placed, seen = places(hub(**split), photos, Matches([], alike)), defaultdict(set)
    for photo in (photo for photo in photos if photo.id in placed):
        seen["patient", photo.patient or photo.id].add(placed[photo.id])
        seen["version", photo.version_of or photo.id].add(placed[photo.id])
    assert {len(each) for each in seen.values()} == {1}
    assert all(len({placed[name] for name in pair if name in placed}) <= 1 for pair in alike)


OWN = {"train": 60, "val": 20, "test": 20}


@pytest.mark.parametrize(
    ("sources", "split", "counts", "said"),
    [
        ({"a": OWN}, {}, (60, 20, 20), "own split of a is kept. For another"),
        ({"a": OWN}, {"seed": 1}, (60, 20, 20), "`split.seed` has no effect"),
        ({"a": OWN}, {"official": True, "val": 0.3}, (60, 20, 20), "`split.val` has no effect"),
        ({"a": OWN}, {"folds": 4}, (0, 0, 20), "divided into folds"),
        ({"a": {"train": 80, "val": 20}}, {}, (72, 20, 8), "photos of a become test"),
        ({"a": {"train": 80, "test": 20}}, {}, (72, 8, 20), "photos of a become val"),
        ({"a": OWN, "b": {None: 50}}, {}, (100, 25, 25), "photos of b become test"),
        ({part: {part: count} for part, count in OWN.items()}, {}, (60, 20, 20), "test, val is kept. For"),
        ({"a": OWN}, {"val": 0.1, "test": 0.1}, (80, 10, 10), "own split of a is set aside"),
        ({"a": {"test": 100}}, {}, (80, 10, 10), None),
    ],
)
def test_a_sources_own_split_is_kept_unless_shares_are_named(sources, split, counts, said):
    photos = [
        Photo(f"{source}/{part}{number}", number % 5, None, None, part)
        for source, parts in sources.items()
        for part, count in parts.items()
        for number in range(count)
    ]
    placed, log = places(hub(**split), photos), Log()
    assert tuple(map(list(placed.values()).count, ("train", "val", "test"))) == counts
    if counts != (80, 10, 10):
        assert all(placed[photo.id] == "test" for photo in photos if photo.official_split == "test")
    note_split(hub(**split), photos, log)
    assert said in " ".join(log.notes) if said else not log.notes


def test_every_bundled_hub_names_its_split():
    assert not [n for n in bundled_files("preprocessing_jobs") if load_hub_file(n).split.is_left_to_sources]
