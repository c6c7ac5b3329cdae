from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drsweep.errors import InputError
from drsweep.hub.ledger import Line, selection_in
from drsweep.hub.matching import Matches
from drsweep.hub.overlap import overlapping_ids
from drsweep.hub.photos import SPLITS, Photo
from drsweep.hub.selection import select
from drsweep.hub.sources import Phantom
from drsweep.hub.spec import Balance, HubSpec, Split
from drsweep.store.hubs import validation_parts


@given(st.lists(st.integers(0, 2), min_size=40, max_size=120), st.integers(2, 5), st.integers(1, 30))
def test_folds_keep_patients_apart_and_are_each_balanced_on_their_own(labels, folds, cap):
    photos = [Photo(f"s/{i:03}", label, None, patient=f"s/p{i // 2}") for i, label in enumerate(labels)]
    spec = HubSpec(
        name="h",
        sources=(Phantom(),),
        split=Split(folds=folds, test=0.2),
        balance=Balance(cap=cap),
        augment=("gamma",),
    )
    members = select(spec, photos, Matches()).members
    assert sorted(member.photo.id for member in members) == [photo.id for photo in photos]
    tested = {member.photo.patient for member in members if member.fold is None}
    for fold in range(folds):
        validating = [member for member in members if member.fold == fold]
        training = [member.photo for member in members if fold in member.trains_in]
        trained_patients = {photo.patient for photo in training}
        assert trained_patients.isdisjoint(tested | {member.photo.patient for member in validating})
        assert all(
            [row for row in member.rows if row[1] == "val"] == [("original", "val")] for member in validating
        )
        offered = Counter(member.photo.label for member in members if member.fold not in (None, fold))
        assert Counter(photo.label for photo in training) == {
            label: min(cap, n) for label, n in offered.items()
        }


def photos_of_fold(spec, members, fold):
    parts = validation_parts(fold, spec.folds, spec.split.rotation)
    return {
        "train": [m.photo for m in members if fold in m.trains_in],
        "val": [m.photo for m in members if m.fold in parts and ("original", "val") in m.rows],
        "test": [m.photo for m in members if m.fold == fold and ("original", "test") in m.rows],
    }


@given(
    st.lists(st.integers(0, 2), min_size=60, max_size=120),
    st.sampled_from([Split(folds=3, test="each"), Split(folds=5, test="each"), Split(leave_out="source")]),
    st.integers(1, 30),
)
def test_each_photo_is_tested_once_by_a_fold_that_has_not_met_its_patient(labels, split, cap):
    # Patients have two photos, and those at 19 and 39 have them in two sources.
    sources = ["abc"[min(i // 20, 2)] for i in range(len(labels))]
    photos = [
        Photo(f"{source}/{i:03}", label, None, patient=f"p{(i + 1) // 2}")
        for i, (source, label) in enumerate(zip(sources, labels, strict=True))
    ]
    aliases = tuple(Phantom(alias=name) for name in "cab")
    spec = HubSpec(name="h", sources=aliases, split=split, balance=Balance(cap=cap), augment=("gamma",))
    selection = select(spec, photos, Matches())
    folds = [photos_of_fold(spec, selection.members, fold) for fold in range(spec.folds)]
    assert sorted(photo.id for fold in folds for photo in fold["test"]) == [photo.id for photo in photos]
    for fold, counts in zip(folds, selection.fold_counts(spec), strict=True):
        train, val, test = ({photo.patient for photo in fold[split]} for split in SPLITS)
        assert all([train, val, test])
        assert len(train | val | test) == len(train) + len(val) + len(test)
        assert max(Counter(photo.label for photo in fold["train"]).values()) <= cap
        assert [sum(counts[split]) for split in SPLITS] == [
            2 * len(fold["train"]),
            *map(len, [fold["val"], fold["test"]]),
        ]
    if split.leave_out:
        for source, fold in zip("abc", folds, strict=True):
            assert {photo.source for photo in fold["test"]} == {source}
            assert source not in {photo.source for photo in fold["train"] + fold["val"]}
    ledger = [
        Line(
            photo.id,
            rows=[sum(s == name for _, s in rows) for name in SPLITS],
            fold=fold,
            split_group=photo.patient,
        )
        for photo, rows, fold, _ in selection.members
    ]
    assert selection_in(ledger, spec, photos).members == selection.members


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"test": "each"}, "needs 3 or more `folds`"),
        ({"test": "each", "folds": 2}, "needs 3 or more `folds`"),
        ({"test": "each", "folds": 5, "official": True}, "no official split"),
        ({"test": "each", "folds": 5, "val": 0.2}, "take turns as validation"),
        ({"leave_out": "source", "folds": 5}, "only `val` and `seed`"),
        ({"leave_out": "source"}, "two or more sources"),
        ({"test": 1}, "above 0 and below 1"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(keys, reason):
    with pytest.raises(ValueError, match=reason):
        HubSpec(name="h", sources=(Phantom(),), split=Split(**keys))


def test_sources_of_the_same_patients_cannot_be_left_out():
    photos = [Photo(f"{source}/{i}", i % 2, None, patient=f"p{i}") for source in "ab" for i in range(20)]
    spec = HubSpec(
        name="h", sources=(Phantom(alias="a"), Phantom(alias="b")), split=Split(leave_out="source")
    )
    with pytest.raises(InputError, match=r"leaves out a has no val photo.*two sources share"):
        select(spec, photos, Matches())


def test_a_photo_was_met_if_it_or_its_patient_was_trained_on():
    earlier = [
        Line("a/trained", patient="a/1", rows=(1, 0, 0), sha256="left"),
        Line("a/undersampled", patient="a/1", sha256="right"),
        Line("a/tested", patient="a/2", rows=(0, 0, 1), sha256="held out"),
    ]
    now = [
        Line("b/copy", patient="b/7", sha256="left"),
        Line("b/its fellow eye", patient="b/7", sha256="other"),
        Line("b/fellow eye there", sha256="right"),
        Line("b/held out", sha256="held out"),
        Line("a/trained", sha256="the same name alone"),
    ]
    assert overlapping_ids(now, earlier, ["train"]) == {"b/copy", "b/its fellow eye", "b/fellow eye there"}
