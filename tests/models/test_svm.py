import numpy as np
import pytest
from sklearn.svm import SVC

from drsweep.classes import DR_GRADES
from drsweep.deploy.attribution import heat_maps
from drsweep.models import svm
from drsweep.progress import Progress
from drsweep.training.inference import Predictor
from drsweep.training.trainer import Data, Infeasible, Photos
from tests.training.toys import CPU, configured, toy_data, trained, trainer


def pixels(photos):
    return photos.images.reshape(len(photos.images), -1) / 255


def test_it_grades_retinamnist_as_scikit_learns_svc_does(real_data):
    archive = np.load(real_data / "retinamnist.npz")
    train, test = (
        Photos(archive[f"{split}_images"], labels, np.arange(len(labels)).astype(str))
        for split in ("train", "test")
        for labels in [archive[f"{split}_labels"][:, 0].astype(np.int64)]
    )
    theirs = SVC(C=1, gamma=10 / (3 * 28 * 28)).fit(pixels(train), train.labels).predict(pixels(test))
    run = trained(Data(train, test, test, DR_GRADES), model="svm", image_size=28, epochs=1)
    result = run.result()
    run.verify(result)
    assert np.mean(result.test.predicted == theirs) >= 0.97


@pytest.mark.parametrize("grades", [(0, 1, 2, 3, 4), (0, 2, 4), (1, 3)])
def test_it_is_svc_with_balanced_classes_when_oversampled_and_some_are_absent(grades):
    data = toy_data(train=60, test=40)
    labels = np.random.default_rng(0).choice(
        grades, 60, p=np.arange(1, len(grades) + 1) / sum(range(len(grades) + 1))
    )
    train = Photos(data.train.images, labels, data.train.photo)
    theirs = SVC(C=3, gamma=5 / 768, class_weight="balanced", break_ties=True).fit(pixels(train), labels)
    model = {"name": "svm", "c": 3, "gamma": 5}
    result = trained(Data(train, data.val, data.test, DR_GRADES), model=model, oversample=True).result()
    assert result.test.predicted.tolist() == theirs.predict(pixels(data.test)).tolist()
    assert len(set(result.test.predicted)) > 1


def test_it_has_heat_maps():
    predictor = Predictor(configured(model="svm"), 5, trained(model="svm").result().weights, None, CPU)
    _, (heat,) = heat_maps(predictor, toy_data().val.images[2:3].copy(), DR_GRADES, Progress())
    assert np.isfinite(heat.values).all()
    assert heat.values.any()


def test_too_many_photos_are_refused(monkeypatch):
    monkeypatch.setattr(svm, "MOST_PHOTOS", 24)
    with pytest.raises(Infeasible, match="use rbf_svm"):
        trainer(model="svm")


def test_it_is_not_exported_as_its_weights_are_photos(drsweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "eyes.yaml").write_text(
        "{sources: [{name: phantom, patients: 20}], size: 16, dedupe: identical}"
    )
    (tmp_path / "s.yaml").write_text("{hub: eyes.yaml, base: {model: svm, epochs: 1}}")
    assert drsweep("launch", "s.yaml", "--address", "inline").code == 0
    assert "training photos" in drsweep("export", "s").err
    assert not (tmp_path / "s-model").exists()
