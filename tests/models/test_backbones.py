"""What a backbone gives its head, and which of it trains."""

import pytest
import timm
import torch
from torch import nn

from drsweep.config.parse import parse
from drsweep.errors import InputError
from drsweep.models import Model, Task
from drsweep.models.cut import cut
from drsweep.models.depth import layer_depths
from drsweep.training.network import _start_from

PHOTOS = torch.rand(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def built(backbone, name="timm", side=64, **options):
    torch.manual_seed(0)
    return parse(Model, {"name": name, "backbone": backbone, "pretrained": False} | options).build(
        Task(5, side)
    )


def changed_by_training(network):
    before = {name: value.clone() for name, value in network.state_dict().items()}
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(trainable, lr=0.1)
    for _ in range(3):  # a layer that starts at zero hides those before it for a step
        network.train()(PHOTOS).square().sum().backward()
        assert all(weight.grad is not None for weight in trainable)
        optimizer.step()
    return {name for name, value in network.state_dict().items() if not torch.equal(value, before[name])}


@pytest.mark.parametrize(
    ("backbone", "side"), [("pit_ti_224", 2), ("coat_lite_tiny", 2), ("xcit_nano_12_p16_224", 4)]
)
def test_a_transformer_gives_a_map_of_its_patches(backbone, side):
    network = built(backbone, "csra")
    features = network.backbone(PHOTOS)
    assert features.shape == (3, network.backbone.width, side, side)
    features.sum().backward()
    assert all(weight.grad is not None for weight in network.backbone.parameters() if weight.requires_grad)


def test_a_backbone_without_a_map_or_at_a_wrong_size_is_refused_in_plain_words():
    with pytest.raises(ValueError, match='backbone "googlenet" gives no map of features'):
        built("googlenet", "torchvision", pool="max")
    with pytest.raises(RuntimeError, match="was made for 240 px"):
        built("crossvit_tiny_240", side=224)


def test_pit_as_the_last_release_trained_it_still_reads_its_class_token():
    network, released = (
        built("pit_ti_224", "csra").eval(),
        timm.create_model("pit_ti_224", num_classes=0, img_size=64),
    )
    network.load_state_dict(network.state_dict() | released.state_dict(prefix="backbone.network."))
    expected = released.eval().forward_features(network.backbone.normalize(PHOTOS))
    torch.testing.assert_close(network.backbone(PHOTOS).flatten(1), expected[:, 0])


def test_pools_are_joined_in_their_order():
    backbone = built("test_vit", pool=["max", "token", "mean"]).backbone
    tokens = backbone.network.forward_features(backbone.normalize(PHOTOS))
    expected = torch.cat([tokens[:, 1:].amax(1), tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)
    torch.testing.assert_close(backbone(PHOTOS), expected)
    assert changed_by_training(built("test_convnext", pool="max"))
    with pytest.raises(ValueError, match="no class token"):
        built("test_resnet", pool="token")


def test_depths_are_those_of_retfounds_layer_decay():
    network = built("vit_wee_patch16_reg1_gap_256")
    depths = layer_depths(network)
    for name, weight in network.named_parameters():
        part = name.removeprefix("backbone.network.").split(".")
        expected = 14 - int(part[1]) if part[0] == "blocks" else 0 if part[0] in ("head", "fc_norm") else 15
        assert depths[weight] == expected, name


@pytest.mark.parametrize(
    ("backbone", "trained"),
    [
        ("test_vit", {"blocks.4", "blocks.5", "norm.weight", "norm.bias"}),
        ("test_resnet", {"layer3.0", "layer4.0"}),
    ],
)
def test_unfreeze_trains_the_last_blocks_and_the_rest_can_start_from_the_fronts_output(backbone, trained):
    network = built(backbone, unfreeze=2)
    front, rest = cut(network)
    stored = front(PHOTOS)
    changed = {name for name in changed_by_training(network) if name.startswith("backbone.")}
    assert {".".join(name.split(".")[2:4]) for name in changed} == trained
    assert torch.equal(front(PHOTOS), stored)
    weights = list(rest.parameters())
    assert set(weights) == {weight for weight in network.parameters() if weight.requires_grad}
    whole, in_parts = (
        torch.autograd.grad(out.sum(), weights) for out in (network(PHOTOS), rest.train()(stored))
    )
    torch.testing.assert_close(whole, in_parts)


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet", "eva02_tiny_patch14_224"])
def test_lora_starts_as_the_backbone_and_trains_only_adapters(backbone):
    network = built(backbone, lora=2)
    torch.testing.assert_close(network.backbone.eval()(PHOTOS), built(backbone).backbone.eval()(PHOTOS))
    changed = {name for name in changed_by_training(network) if name.startswith("backbone.")}
    assert changed
    assert all("lora_" in name for name in changed)


def test_lora_with_unfreeze_adapts_the_last_blocks_alone():
    network = built("test_vit", lora=2, unfreeze=1)
    adapters = [weight for weight in network.backbone.parameters() if weight.requires_grad]
    assert sum(map(torch.numel, adapters)) == 2 * ((64 + 192) + (64 + 64) + (64 + 192) + (192 + 64))
    front, rest = cut(network)
    assert torch.equal(rest.eval()(front(PHOTOS)), network.eval()(PHOTOS))


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet"])
@pytest.mark.parametrize(
    ("earlier", "later"),
    [({}, {"lora": 2}), ({"lora": 2}, {"frozen": True}), ({"lora": 2}, {"lora": 3, "unfreeze": 1})],
)
def test_init_from_starts_as_the_earlier_network_whichever_has_adapters(backbone, earlier, later):
    source, network = built(backbone, **earlier), built(backbone, **later)
    with torch.no_grad():
        for weight in source.parameters():
            weight += 0.05 * torch.randn_like(weight)
    _start_from(network, source.state_dict(), 5)
    torch.testing.assert_close(network.eval()(PHOTOS), source.eval()(PHOTOS), atol=1e-4, rtol=1e-4)


def test_init_from_pools_as_the_earlier_runs_weights_file_did():
    source, network = built("test_vit"), built("test_vit", unfreeze=1)
    source.backbone.keep_pool("mean")
    source.backbone.place_last_norm(after_pooling=True)
    _start_from(network, source.state_dict(), 5)
    assert torch.equal(network.eval()(PHOTOS), source.eval()(PHOTOS))
    front, rest = cut(network)
    assert torch.equal(rest.eval()(front(PHOTOS)), source(PHOTOS))


def test_drop_path_rises_to_its_rate_and_is_refused_where_it_would_do_nothing():
    blocks = built("test_vit", drop_path=0.2).backbone.network.blocks
    assert [block.drop_path1.drop_prob for block in blocks[1:]] == pytest.approx(
        [0.04, 0.08, 0.12, 0.16, 0.2]
    )
    for backbone in ("se_bn_inception", "googlenet"):
        with pytest.raises(ValueError, match="no branches to skip"):
            built(backbone, "torchvision" if backbone == "googlenet" else "timm", drop_path=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": True, "lora": 4}, "cannot go with lora"),
        ({"mean": [124, 116, 104]}, "Divide it by 255"),
        ({"std": 0}, "std must lie"),
        ({"pool": []}, "at least one"),
        ({"name": "csra", "pool": "mean"}, "reads the whole map"),
    ],
)
def test_options_that_cannot_work_are_refused_when_read(options, message):
    with pytest.raises(InputError, match=message):
        parse(Model, {"name": "timm"} | options)


def test_the_added_baselines_have_their_published_sizes():
    for backbone, width in (("nasnet_mobile", 1056), ("se_bn_inception", 1024)):
        network = built(backbone, "csra", side=224)
        assert network.backbone(torch.zeros(1, 3, 224, 224)).shape == (1, width, 7, 7)

    def size(network):
        return sum(weight.numel() for weight in network.parameters())

    assert size(timm.create_model("nasnet_mobile")) == 5_289_978  # the trainable weights of Keras's
    inception = timm.create_model("se_bn_inception")
    excitations = size(nn.ModuleList(block.se for block in inception.blocks))
    assert (size(inception) - excitations) / 1e6 == pytest.approx(11.3, abs=0.05)
    assert size(inception) / 1e6 == pytest.approx(11.9, abs=0.05)
