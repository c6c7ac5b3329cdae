import math

import pytest
import torch

from drsweep.models import Task
from drsweep.models.csra import CSRA, ResidualAttention


def test_the_head_follows_the_formula():
    torch.manual_seed(0)
    head, features = ResidualAttention(6, 3, (2, math.inf), lam=0.3), torch.randn(1, 6, 2, 2)
    expected = []
    for soft, hard in head.directions.view(2, 3, 6).unbind(1):
        first, second = (weight / weight.norm() @ features.view(6, 4) for weight in (soft, hard))
        attention = (2 * first).exp() / (2 * first).exp().sum()
        expected.append((first.mean() + second.mean() + 0.3 * (attention @ first + second.max())).item())
    assert head(features)[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_vit_gives_its_patch_tokens_without_the_class_token():
    backbone = CSRA(backbone="test_vit").build_backbone(Task(outputs=5, image_size=48), pooled=False)
    photos = torch.rand(2, 3, 48, 48)
    tokens = backbone.network.forward_features(backbone.normalize(photos))
    assert backbone(photos).shape == (2, backbone.width, 3, 3)
    assert torch.equal(backbone(photos)[:, :, 0, 1], tokens[:, 2])
