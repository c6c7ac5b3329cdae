import hashlib
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drsweep.config.hub_file import load_hub_file
from drsweep.hub.copies.signatures import signature
from drsweep.hub.imaging.pixels import decode, resized, retina_box
from drsweep.hub.matching import Marks, Matches, find_matches, linked
from drsweep.hub.photos import Photo
from drsweep.hub.selection import collapse, select
from drsweep.hub.spec import Balance, Split
from tests.hub.trees import encoded, eye

MERGED = load_hub_file("merged")


def marks_of(content):
    return Marks(hashlib.sha256(content).hexdigest(), signature(decode(content, 256)[0]))


def test_copies_are_found_among_strangers():
    files = {f"{number:03}": encoded(eye(number, 192), quality=90) for number in range(60)}
    edited = [
        files["000"],
        encoded(eye(1, 192), "PNG"),
        encoded(eye(2, 192), quality=50),
        encoded(resized(eye(3, 192), 128, 128)),
        encoded(retina_box(eye(4, 192)).cut(eye(4, 192))),
        encoded(eye(5, 192)[:, ::-1]),
        encoded(np.rot90(eye(6, 192))),
        encoded((eye(7, 192) * 0.7).astype(np.uint8)),
    ]
    files |= {f"copy{number}": content for number, content in enumerate(edited)}
    matches = find_matches({name: marks_of(content) for name, content in files.items()})
    assert matches.copies == [[f"00{number}", f"copy{number}"] for number in range(7)]
    assert matches.look_alikes == [["007", "copy7"]]


def test_a_lone_pair_and_a_crowd_of_copies():
    for count in (2, 40):
        marks = {f"{n:02}": marks_of(encoded(eye(1), quality=55 + n)) for n in range(count)}
        assert find_matches(marks).copies == [sorted(marks)]


@given(st.lists(st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=3), max_size=10))
def test_linked_gives_the_connected_groups(links):
    groups = []
    for link in map(set, links):
        touching = [group for group in groups if group & link]
        groups = [group for group in groups if not group & link] + [link.union(*touching)]
    assert linked(links) == {name: min(group) for group in groups for name in group}


@pytest.mark.parametrize(
    ("official", "copies", "kept"),
    [
        (False, [(1, "train"), (1, "test")], [0]),
        (False, [(1, "train"), (1, "train"), (2, "test")], []),
        (True, [(0, "train"), (3, "test"), (2, "test")], [1, 2]),
        (True, [(1, "train"), (1, "val")], [1]),
        (True, [(1, "train"), (2, "val")], []),
    ],
)
def test_which_copies_stay(official, copies, kept):
    photos = [Photo(f"s/{n}", label, None, None, split) for n, (label, split) in enumerate(copies)]
    staying, rejected = collapse(photos, Matches([[photo.id for photo in photos]]), official)
    assert [photo.id for photo in staying] == [f"s/{n}" for n in kept]
    assert len(staying) + len(rejected) == len(photos)


@st.composite
def cohorts(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    photos = []
    for number in range(draw(st.integers(120, 200))):
        source, patient = "ab"[number % 2], random.integers(80)
        known = f"{source}/p{patient}" if patient < 60 else None
        part = str(random.choice(["train", "val" if source == "a" else "train", "test"], p=[0.8, 0.1, 0.1]))
        photos.append(Photo(f"{source}/{number}", int(random.integers(3)), None, known, part))
    pairs = random.permutation([photo.id for photo in photos])[:24].reshape(-1, 2).tolist()
    return photos, Matches(pairs[:8], pairs[8:])


@given(cohorts(), st.booleans(), st.integers(0, 99))
def test_nobody_is_in_two_splits_and_every_photo_is_accounted_for(cohort, official, seed):
    photos, matches = cohort
    spec = replace(MERGED, split=Split(seed=seed, official=official), balance=Balance(cap=9, grades=(0,)))
    selection = select(spec, photos, matches)
    ids = [member.photo.id for member in selection.members] + [item.id for item in selection.rejected]
    assert sorted(ids) == sorted(photo.id for photo in photos)
    people = linked([*([p.id, p.patient or p.id] for p in photos), *matches.copies, *matches.look_alikes])
    splits = defaultdict(set)
    for photo, rows, *_ in selection.members:
        splits[people[photo.id]].update(split for _, split in rows)
        assert len(rows) == (13 if rows[0][1] == "train" else 1)
    assert {len(names) for names in splits.values()} == {1}
    assert selection.counts(5)["train"][0] <= 9 * 13
    if official:
        assert sum(selection.counts(5)["test"]) == sum(photo.official_split == "test" for photo in photos)

    def held_out(selection):
        return [member for member in selection.members if member.rows[0][1] != "train"]

    plain = replace(spec, balance=None, augment=(), recipe="graham", size=224)
    assert held_out(select(plain, photos[::-1], matches)) == held_out(selection)


@pytest.fixture(scope="module")
def like_the_five_sources():
    """As many photos of each rare grade as DR-CCTNet reports, and 53,185 in all."""
    labels = np.repeat(range(5), [34_830, 3718, 11_209, 1441, 1987])
    return [
        Photo(f"s/{number}", int(label), None, f"s/p{number // 2}") for number, label in enumerate(labels)
    ]


def test_merged_is_stratified_and_has_about_147000_rows(like_the_five_sources):
    counts = select(MERGED, like_the_five_sources, Matches()).counts(5)
    assert sum(map(sum, counts.values())) == pytest.approx(147_000, abs=200)
    assert counts["train"][0] == counts["train"][2] == 2384 * 13
    totals = Counter(photo.label for photo in like_the_five_sources)
    for split in ("val", "test"):
        np.testing.assert_allclose(counts[split], [totals[label] / 10 for label in range(5)], atol=4)


def test_merged_paper_has_the_papers_rows(like_the_five_sources):
    counts = select(load_hub_file("merged_paper"), like_the_five_sources, Matches()).counts(5)
    assert sum(map(sum, counts.values())) == 154_882
    assert sum(counts["test"]) == 15_488


def test_another_seed_gives_another_split():
    photos = [Photo(f"s/{number}", number % 5, None) for number in range(200)]
    first, second = (select(replace(MERGED, split=Split(seed=seed)), photos, Matches()) for seed in (0, 1))
    assert first.counts(5) == second.counts(5)
    assert first.members != second.members
