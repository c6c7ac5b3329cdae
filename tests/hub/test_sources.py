import hashlib
import http.server
import io
import shutil
import threading
from collections import Counter

import numpy as np
import pytest

from drsweep.config.hub_file import load_hub_file
from drsweep.errors import InputError
from drsweep.hub.plan import MissingDatasets, plan_hub
from drsweep.hub.sources import retinamnist
from drsweep.progress import Progress
from tests.hub import trees
from tests.hub.trees import lines, plan_of, put


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return trees.all_five(tmp_path_factory.mktemp("data"))


def by_id(plan):
    return {photo.id: photo for photo in plan.photos}


def test_merged_finds_all_five_as_they_were_unpacked(data, store):
    plan = plan_hub(load_hub_file("merged"), str(data), store, Progress())
    sources = Counter(photo.source for photo in plan.photos)
    assert sources == {"aptos": 20, "messidor2": 11, "idrid": 10, "ddr": 15, "eyepacs": 40}
    assert Counter(item.reason for item in plan.rejected) == {"grade left out: 5": 3, "no grade": 1}
    photos = by_id(plan)
    assert [photos[f"aptos/{name}"].label for name in ("000123456789", "7247e0123456")] == [0, 1]
    assert photos["eyepacs/3_left"].patient == photos["eyepacs/3_right"].patient == "eyepacs/3"
    assert photos["messidor2/2005_2_PP"].patient == photos["messidor2/IM000003"].patient is not None


def test_official_splits(data, tmp_path):
    plan = plan_of(tmp_path, "sources: [eyepacs, idrid, ddr]\nsplit: official", data)
    assert Counter((photo.source, photo.official_split) for photo in plan.photos) == {
        ("eyepacs", "train"): 40,
        ("eyepacs", "val"): 2,
        ("eyepacs", "test"): 6,
        ("idrid", "train"): 10,
        ("idrid", "test"): 5,
        ("ddr", "train"): 5,
        ("ddr", "val"): 5,
        ("ddr", "test"): 5,
    }
    photos = by_id(plan)
    assert photos["idrid/train/IDRiD_001"].origin.read() != photos["idrid/test/IDRiD_001"].origin.read()
    with pytest.raises(InputError, match="needs a test set"):
        plan_of(tmp_path, "sources: [aptos]\nsplit: official", data)


@pytest.mark.parametrize(("hub", "labels"), [("ddr", [0, 1, 2, 3, 4, 5]), ("ddr_binary", [0, 1, 0, 0, 0])])
def test_ddr_with_other_classes(data, store, hub, labels):
    plan = plan_hub(load_hub_file(hub), str(data), store, Progress())
    assert [photo.label for photo in plan.photos if photo.official_split == "test"] == labels


def test_repacks(tmp_path):
    rows = [f"p{number}.jpg,{number % 5}" for number in range(10)]
    for labels, photos in (
        ("a/DR_grading.csv", "a/DR_grading/DR_grading"),
        ("b/messidor_data.csv", "b/m/preprocess"),
    ):
        put(tmp_path / labels, lines("id_code,diagnosis", *rows))
        for number in range(10):
            put(tmp_path / photos / f"p{number}.jpg", number)
    plan = plan_of(tmp_path, "sources: [ddr, messidor2]", tmp_path)
    assert [photo.label for photo in plan.photos] == [0, 1, 2, 3, 4] * 4


def test_missing_datasets_are_all_named_with_where_to_get_them(tmp_path, store):
    trees.aptos(tmp_path)
    with pytest.raises(MissingDatasets) as raised:
        plan_hub(load_hub_file("merged"), str(tmp_path), store, Progress())
    message = str(raised.value)
    assert all(f"  {name}: no " in message for name in ("messidor2", "idrid", "ddr", "eyepacs"))
    assert message.count(f"under {tmp_path}") == 4
    assert message.count("https://") >= 4
    assert "only=aptos" in message


def test_two_copies_of_a_dataset_need_a_path(tmp_path):
    shutil.copytree(trees.aptos(tmp_path), tmp_path / "aptos-resized")
    with pytest.raises(InputError, match="Choose one with the source's `path`"):
        plan_of(tmp_path, "sources: [aptos]", tmp_path)
    assert len(plan_of(tmp_path, "sources: [{name: aptos, path: aptos-resized}]").photos) == 20


def test_more_than_two_percent_missing_stops_the_plan(tmp_path):
    folder = trees.aptos(tmp_path)
    (folder / "train_images" / "a00000000003.png").unlink()
    with pytest.raises(InputError, match=r"1 of 20 photos \(5.0%\)(.|\n)*a00000000003: missing file"):
        plan_of(tmp_path, "sources: [aptos]", tmp_path)


def test_class_folders_are_in_grade_order_not_alphabetical(tmp_path):
    trees.class_folders(tmp_path / "eyes", 10)
    put(tmp_path / "eyes" / "Mild" / "16_left.jpeg", 11)
    put(tmp_path / "eyes" / "Mild" / "scan.pdf", b"x")
    put(tmp_path / "eyes" / "loose.jpg", 12)
    put(tmp_path / "eyes" / ".DS_Store", b"x")
    plan = plan_of(tmp_path, "sources: [{name: folders, path: eyes}]")
    labels = {photo.id.split("/")[1]: photo.label for photo in plan.photos}
    assert labels == {"No_DR": 0, "Mild": 1, "Moderate": 2, "Severe": 3, "Proliferate_DR": 4}
    assert by_id(plan)["folders/Mild/16_left.jpeg"].patient == "table/16"
    assert [item.id for item in plan.rejected] == ["folders/Mild/scan.pdf", "folders/loose.jpg"]


def test_unknown_folder_names_need_classes(tmp_path):
    for number in range(18):
        put(
            tmp_path
            / "eyes"
            / ("Train", "valid", "test")[number % 3]
            / ("clear", "blurry")[number % 2]
            / f"{number}.jpg",
            number,
        )
    text = "sources: [{name: folders, path: eyes}]\nsplit: official\n"
    with pytest.raises(InputError, match=r'"blurry" is not one of.*`classes`'):
        plan_of(tmp_path, text)
    plan = plan_of(tmp_path, text + "classes: [clear, blurry]")
    assert plan.counts == {"train": (3, 3), "val": (3, 3), "test": (3, 3)}
    assert by_id(plan)["folders/Train/clear/0.jpg"].label == 0


def test_real_idrid_and_retinamnist(real_data, store):
    plan = plan_hub(load_hub_file("idrid"), str(real_data), store, Progress())
    assert np.add(plan.counts["train"], plan.counts["val"]).tolist() == [134, 20, 136, 74, 49]
    assert plan.counts["test"] == (34, 5, 32, 19, 13)
    plan = plan_hub(load_hub_file("retinamnist"), str(real_data), store, Progress())
    assert [sum(counts) for counts in plan.counts.values()] == [1080, 120, 400]
    assert hashlib.md5(next(real_data.rglob("retinamnist.npz")).read_bytes()).hexdigest() == retinamnist.MD5


@pytest.fixture
def served_npz(monkeypatch):
    file = io.BytesIO()
    arrays = {"images": np.full((2, 28, 28, 3), 99, np.uint8), "labels": np.array([[0], [3]])}
    np.savez(
        file, **{f"{split}_{name}": arrays[name] for split in ("train", "val", "test") for name in arrays}
    )

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(file.getvalue())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DRSWEEP_RETINAMNIST_URL", f"http://127.0.0.1:{server.server_port}/r.npz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield file.getvalue()
        server.shutdown()


def test_retinamnist_is_downloaded_and_checked(served_npz, store, monkeypatch):
    spec = load_hub_file("retinamnist")
    with pytest.raises(MissingDatasets, match="does not have the MD5"):
        plan_hub(spec, None, store, Progress())
    monkeypatch.setattr(retinamnist, "MD5", hashlib.md5(served_npz).hexdigest())
    assert plan_hub(spec, None, store, Progress()).counts["test"] == (1, 0, 0, 1, 0)
    with pytest.raises(MissingDatasets):
        plan_hub(spec, None, store, Progress(), download=False)


def test_a_failed_download_or_a_damaged_npz_says_where_to_get_it(tmp_path, store, monkeypatch):
    monkeypatch.setenv("DRSWEEP_RETINAMNIST_URL", (tmp_path / "absent").as_uri())
    with pytest.raises(MissingDatasets, match=r"download failed(.|\n)*Get it at"):
        plan_hub(load_hub_file("retinamnist"), None, store, Progress())
    put(tmp_path / "retinamnist.npz", b"PK\3\4 cut short")
    with pytest.raises(InputError, match=r"is damaged.*Get it at"):
        plan_hub(load_hub_file("retinamnist"), str(tmp_path), store, Progress())
