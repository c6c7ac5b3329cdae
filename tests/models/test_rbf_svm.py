import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from drsweep.classes import DR_GRADES
from drsweep.models.rbf_svm import FourierFeatures
from drsweep.training.trainer import Data, Photos
from tests.training.toys import trained


def test_the_features_approximate_the_kernel():
    torch.manual_seed(0)
    photos = torch.rand(6, 3, 4, 4)
    features = FourierFeatures(values=48, features=40_000, gamma=5)(photos)
    assert (features @ features.T).numpy() == pytest.approx(
        rbf_kernel(photos.flatten(1), gamma=5 / 48), abs=0.02
    )


def test_it_grades_retinamnist_as_scikit_learns_svc_does(real_data):
    archive = np.load(real_data / "retinamnist.npz")
    train, test = (
        Photos(archive[f"{split}_images"], labels, np.arange(len(labels)).astype(str))
        for split in ("train", "test")
        for labels in [archive[f"{split}_labels"][:, 0].astype(np.int64)]
    )
    svc = SVC(C=1, gamma=10 / (3 * 28 * 28)).fit(train.images.reshape(1080, -1) / 255, train.labels)
    theirs = svc.predict(test.images.reshape(400, -1) / 255)
    run = trained(
        Data(train, train, test, DR_GRADES),  # like SVC, it sees the training photos alone
        objective="accuracy",
        model="rbf_svm",
        loss="hinge",
        image_size=28,
        epochs=30,
        batch_size=64,
        optimizer={"name": "sgd", "lr": 0.5, "weight_decay": 2 / 1080},
        schedule="cosine",
    )
    result = run.result()
    their_qwk = cohen_kappa_score(test.labels, theirs, weights="quadratic")
    assert result.test_scores["accuracy"] == pytest.approx(np.mean(theirs == test.labels), abs=0.04)
    assert result.test_scores["qwk"] == pytest.approx(their_qwk, abs=0.05)
    assert np.mean(result.test.predicted == theirs) > 0.75
