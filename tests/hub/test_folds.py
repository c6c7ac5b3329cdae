from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from drsweep.hub.ledger import Line
from drsweep.hub.matching import Matches
from drsweep.hub.overlap import overlapping_ids
from drsweep.hub.photos import Photo
from drsweep.hub.selection import select
from drsweep.hub.sources import Phantom
from drsweep.hub.spec import Balance, HubSpec, Split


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
