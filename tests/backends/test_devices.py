"""GPUs that do not work. There is none here, so torch's side of each is a mock."""

import pytest
import torch

import drsweep
from drsweep.backends.inline import InlineBackend
from drsweep.backends.ray.capacity import NodeGroup, allocate
from drsweep.config.sweep import Request, load_sweep
from drsweep.config.sweep_file import Resources
from drsweep.errors import InputError
from drsweep.models.zoo import Timm
from drsweep.runs import exercise, gpus
from drsweep.runs.rehearsal import runs_per_gpu
from drsweep.training import devices
from drsweep.training.config import RunConfig
from tests.sweeps import write_sweep

CPU = torch.device("cpu")
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11020). Please update it."
OLD_CARD = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might..."


@pytest.fixture
def cards(monkeypatch):
    """Sets up cards, each of which is None if it works, an error's text, or a factor on its gradients."""
    real_step, faults = devices._small_step, []

    def step(device):
        fault = faults[device.index] if device.type == "cuda" else None
        if isinstance(fault, str):
            raise RuntimeError(fault)
        return real_step(CPU) * (fault or 1)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_small_step", step)
    monkeypatch.setattr(devices, "driver_version", lambda: "460.32")
    monkeypatch.setattr(gpus, "gpu_count", lambda: len(faults))
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: faults.append(f"chose {index}"))
    devices.prove_gpu.cache_clear()
    yield faults
    devices.prove_gpu.cache_clear()


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (OLD_DRIVER, r"too old \(found version 11020\). The driver is 460.32.*580 or later"),
        (OLD_CARD, "no kernel image is available for execution on the device. .*newer card"),
        (
            "CUDA error: uncorrectable ECC error encountered",
            "ECC error encountered. Check it with nvidia-smi",
        ),
        (1.3, "gradients are 30% off"),
        (float("nan"), "gradients are nan% off"),
    ],
)
def test_a_card_that_was_asked_for_is_named_with_the_cause_and_the_fix(cards, store, fault, said):
    cards.append(fault)
    with pytest.raises(InputError, match=f"GPU 0 of .* cannot be used.*{said}.*resources.gpus=0"):
        InlineBackend().allocate(Resources(gpus=1), store, shrink=False)


def test_a_card_beside_a_torch_for_cpus_is_named(cards, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    cards.append("Torch not compiled with CUDA enabled")
    assert "Install a build for CUDA" in gpus.examine_gpu(0).problem


def test_a_card_that_was_not_asked_for_is_passed_over_for_the_cpu(cards, store, tmp_path, capsys):
    cards.append(OLD_DRIVER)
    assert drsweep.launch(write_sweep(tmp_path), store=store.url, address="inline").status[0] == "completed"
    assert "Training uses CPUs instead" in capsys.readouterr().err


def test_predictions_pass_over_a_card_that_torch_has_no_kernels_for(cards, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75"])
    cards.append(OLD_CARD)
    with pytest.warns(UserWarning, match="kernels for sm_75"):
        assert devices.default_device() == CPU


def test_the_first_card_that_works_is_chosen_though_it_is_full(cards, store):
    cards += [OLD_CARD, "CUDA error: out of memory", None]
    assert InlineBackend().allocate(Resources(), store, shrink=False).gpus == 1
    assert cards[-1] == "chose 1"


def test_the_bundled_cct_sweep_shares_a_gpu_and_a_backbone_does_not():
    sweep = load_sweep(Request("cct"))
    assert runs_per_gpu(map(sweep.run_config, sweep.examples)) == 4
    assert runs_per_gpu([RunConfig(), RunConfig(image_size=64)]) == 1
    assert runs_per_gpu([RunConfig(model=Timm(backbone="resnet18"))]) == 1


@pytest.mark.parametrize(
    ("wanted", "share", "parallel"),
    [
        (Resources(), 0.25, 8),
        (Resources(cpus=2), 0.5, 4),
        (Resources(parallel=2), 1, 2),  # or Ray would put both on one card
        (Resources(parallel=6), 0.33, 6),
        (Resources(gpus=1), 1, 2),
        (Resources(workers=2), 1, 1),
    ],
)
def test_small_runs_share_gpus_only_as_far_as_they_fill_them_all(wanted, share, parallel):
    found = allocate(wanted, [NodeGroup(1, 4, 0), NodeGroup(1, 8, 2)], runs_per_gpu=lambda: 4)
    assert (found.gpus, found.parallel) == (share, parallel)


def test_doctor_trains_and_resumes_a_family_and_notices_the_pooling_bug(monkeypatch):
    sound = exercise.exercise(CPU, ["cct"])
    assert all(each.problem is None and each.photos_per_second > 0 for each in sound)

    def shift_gradients(network):  # what the faulty kernel does, by leaving out the padding
        for layer in network.modules():
            if isinstance(layer, torch.nn.AvgPool2d):
                layer.register_full_backward_hook(lambda _, inputs, outputs: (inputs[0].roll(1, -1),))

    monkeypatch.setattr(exercise.Runtime, "place", lambda _, network: shift_gradients(network))
    assert all("Its gradients of" in each.problem for each in exercise.exercise(CPU, ["cct"]))


def test_doctor_passes_a_model_that_is_solved_as_it_is_built():
    assert [each.problem for each in exercise.exercise(CPU, ["svm"])] == [None]


def test_every_family_has_a_small_config_that_fetches_nothing():
    configs = [exercise._configs(name, CPU)[0] for name in exercise.families()]
    assert len(configs) >= 9
    assert not any(config.model.pretrained_weights() for config in configs)
