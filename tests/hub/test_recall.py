import shutil

import pytest

from drsweep.errors import InputError
from drsweep.hub.ledger import read_ledger
from drsweep.hub.overlap import overlapping_ids
from drsweep.hub.plan import MissingDatasets, plan_hub
from tests.hub import trees
from tests.hub.trees import Log, build, lines, put, spec_of

TABLE = "sources: [{name: table, file: grades.csv, path: photos}]\nsize: 8\n"


def study(folder, first=0, text=TABLE):
    for number in range(12):
        put(folder / "photos" / f"{number}.jpg", first + number)
    put(
        folder / "grades.csv",
        lines("photo,grade,patient,camera", *(f"{n}.jpg,{n % 3},P{n},old" for n in range(12))),
    )
    return spec_of(folder, text)


def take_away(folder):
    shutil.rmtree(folder / "photos")
    (folder / "grades.csv").unlink()


def test_without_the_data_each_file_gets_its_own_hub_or_none(tmp_path, store):
    specs = [study(tmp_path / name, first) for name, first in (("one", 0), ("two", 20))]
    records = [build(spec, store) for spec in specs]
    assert records[0].summary.fingerprint != records[1].summary.fingerprint
    for name, spec, record in zip(("one", "two"), specs, records, strict=True):
        take_away(tmp_path / name)
        log = Log()
        assert plan_hub(spec, None, store, log) == record
        assert "not checked again" in log.notes[0]
    with pytest.raises(MissingDatasets, match=f"--hub {records[1].summary.fingerprint}"):
        plan_hub(spec_of(tmp_path / "three", TABLE), None, store, Log())
    with pytest.raises(MissingDatasets):
        plan_hub(spec_of(tmp_path / "one", TABLE, "size=16"), None, store, Log())


def test_labels_without_their_photos_are_not_ignored(tmp_path, store):
    spec = study(tmp_path)
    fingerprint = build(spec, store).summary.fingerprint
    shutil.rmtree(tmp_path / "photos")
    put(tmp_path / "grades.csv", (tmp_path / "grades.csv").read_text().replace(",0,", ",4,"))
    with pytest.raises(InputError, match=f"--hub {fingerprint}"):
        plan_hub(spec, None, store, Log())


def test_a_source_that_is_at_hand_must_be_as_it_was(tmp_path, store):
    trees.class_folders(tmp_path / "eyes", 10)
    spec = study(tmp_path, 20, TABLE.replace("}]", "}, {name: folders, path: eyes}]"))
    record = build(spec, store)
    shutil.rmtree(tmp_path / "eyes")
    assert plan_hub(spec, None, store, Log()) == record
    put(tmp_path / "photos" / "3.jpg", 77)
    with pytest.raises(MissingDatasets, match="--hub"):
        plan_hub(spec, None, store, Log())


def test_a_file_without_paths_is_known_by_its_data_folder(tmp_path, store):
    spec = spec_of(tmp_path, "sources: [aptos]\nsize: 8")
    one, two = tmp_path / "one", tmp_path / "two"
    trees.aptos(one)
    first = build(spec, store, one)
    shutil.move(one, two)
    assert plan_hub(spec, None, store, Log()) == first
    with pytest.raises(MissingDatasets, match="--hub"):
        plan_hub(spec, str(tmp_path / "misnamed"), store, Log())
    put(next(two.rglob("a00000000003.png")), 88)
    second = build(spec, store, two)
    shutil.rmtree(two)
    assert [plan_hub(spec, str(data), store, Log()) for data in (one, two)] == [first, second]
    with pytest.raises(MissingDatasets):
        plan_hub(spec, None, store, Log())


def test_an_edited_attribute_reaches_the_ledger_and_changes_no_row(tmp_path, store):
    spec = study(tmp_path, text=TABLE.replace("}]", ", attributes: [camera]}]"))
    first, labels = build(spec, store), tmp_path / "grades.csv"
    for before, after in (("old", "new"), ("new", "old")):
        put(labels, labels.read_text().replace(before, after))
        record = build(spec, store)
        assert (record.summary, record.shards) == (first.summary, first.shards)
        line = read_ledger(store, record.summary.fingerprint)[0]
        assert (line.attributes, line.own_patient) == ({"camera": after}, "P0")


@pytest.mark.parametrize(("cohort", "shared"), [("", 12), (", cohort: abroad", 0)])
def test_one_patient_id_in_two_hubs_is_one_person(tmp_path, store, cohort, shared):
    specs = (
        study(tmp_path / "a"),
        study(tmp_path / "b", 20, TABLE.replace("}]", f", alias: later{cohort}}}]")),
    )
    earlier, later = (read_ledger(store, build(spec, store).summary.fingerprint) for spec in specs)
    assert len(overlapping_ids(later, earlier, ["train", "val", "test"])) == shared


def test_unknown_patients_are_mentioned_when_a_hub_is_built_and_when_it_is_used(tmp_path, store):
    trees.class_folders(tmp_path / "eyes", 10)
    spec, built, used = spec_of(tmp_path, "sources: [{name: folders, path: eyes}]\nsize: 8"), Log(), Log()
    assert build(spec, store, log=built).summary.without_patient == {"train": 8, "val": 1, "test": 1}
    plan_hub(spec, None, store, used)
    assert "patients are unknown" in used.notes[0]
    assert used.notes[0] in built.notes
