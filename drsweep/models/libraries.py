"""Networks from timm and torchvision, without their classifiers, and the weights that go into them.

Both libraries take seconds to import, so each is imported where it is used.
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from drsweep.errors import suggest
from drsweep.models.base import Pretrained
from drsweep.models.layers import Normalize

# GoogLeNet's own `transform_input` amounts to this normalisation.
_TORCHVISION: dict[str, dict[str, Any]] = {
    "alexnet": {"classifier": "classifier.6", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    "googlenet": {"classifier": "fc", "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)},
}
_AUXILIARY_CLASSIFIERS = ("aux1", "aux2", "AuxLogits")


class Misfit(ValueError):
    """The weights are those of another network."""


class Headless(nn.Module):
    """Photos to pooled features. Its state is the form in which pretrained weights are stored."""

    def __init__(self, source: Pretrained, image_size: int | None = None, download: bool = False) -> None:
        super().__init__()
        create = _from_timm if source.library == "timm" else _from_torchvision
        network, facts = create(source.backbone, image_size, download)
        self.normalize, self.network = Normalize(facts["mean"], facts["std"]), network
        classifier = facts.get("classifier") or ()
        self._classifiers = (classifier,) if isinstance(classifier, str) else tuple(classifier)

    def load_stored(self, state: Mapping[str, Tensor]) -> None:
        self.normalize.load_state_dict(_under("normalize.", state))
        self._load_network(_under("network.", state))

    def load_file(self, file: Path) -> None:
        """A state dict as the library saves it, in safetensors or PyTorch's format. No code in it runs."""
        from timm.models import load_state_dict

        self._load_network(load_state_dict(str(file), weights_only=True))

    def _load_network(self, state: Mapping[str, Tensor]) -> None:
        """Strictly: the libraries themselves let missing weights pass once the classifier is changed."""
        adapt = getattr(sys.modules[type(self.network).__module__], "checkpoint_filter_fn", None)
        if adapt and self._misfits(state):
            state = adapt(state, self.network)  # such as position embeddings for another image size
        if misfits := self._misfits(state):
            raise Misfit(f"{len(misfits)} tensors are missing, extra or misshapen, such as {misfits[0]}")
        self.network.load_state_dict(self._without_classifiers(state), strict=False)

    def _misfits(self, state: Mapping[str, Tensor]) -> list[str]:
        wanted = {(name, tensor.shape) for name, tensor in self.network.state_dict().items()}
        given = {(name, tensor.shape) for name, tensor in self._without_classifiers(state).items()}
        return sorted({name for name, _ in wanted ^ given if not name.endswith("num_batches_tracked")})

    def _without_classifiers(self, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        dropped = tuple(f"{name}." for name in (*self._classifiers, *_AUXILIARY_CLASSIFIERS))
        kept = self.network.state_dict()
        return {
            name: tensor for name, tensor in state.items() if name in kept or not name.startswith(dropped)
        }


def check_timm_name(name: str) -> None:
    import timm

    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        closest = suggest(name.rpartition("/")[2], timm.list_models())
        advice = closest if closest.endswith("?") else "`timm.list_models()` has the names."
        raise ValueError(f'timm has no backbone "{name}". {advice}')
    if tag and name not in (tagged := timm.list_models(f"{architecture}.*", include_tags=True)):
        raise ValueError(f'timm has no weights "{name}". {suggest(name, tagged)}')


def _from_timm(name: str, image_size: int | None, download: bool) -> tuple[nn.Module, dict[str, Any]]:
    import timm

    facts = timm.models.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": image_size} if image_size and facts and facts.fixed_input_size else {}
    network: Any = timm.create_model(name, pretrained=download, num_classes=0, **size)
    return network, network.pretrained_cfg


def _from_torchvision(name: str, image_size: int | None, download: bool) -> tuple[nn.Module, dict[str, Any]]:
    from torchvision import models

    plain = {"aux_logits": False, "init_weights": False, "dropout": 0.0} if name == "googlenet" else {}
    network = models.get_model(name, **plain)
    if download:
        state = models.get_model_weights(name).DEFAULT.get_state_dict(progress=False, check_hash=True)
        kept = {key: value for key, value in state.items() if not key.startswith(_AUXILIARY_CLASSIFIERS)}
        network.load_state_dict(kept)
    network.set_submodule(_TORCHVISION[name]["classifier"], nn.Identity())
    return network, _TORCHVISION[name]


def _under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
