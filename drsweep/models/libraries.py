"""Networks from timm and torchvision, without their classifiers, and the weights that go into them.

Both libraries take seconds to import, so each is imported where it is used.
"""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from drsweep.errors import suggest
from drsweep.models.base import Pretrained
from drsweep.models.features import POOLS, Pool, own_pool
from drsweep.models.layers import Normalize
from drsweep.models.matching import Match, find_tensors, has_movable_norm

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# GoogLeNet's own `transform_input` amounts to this normalisation.
_TORCHVISION: dict[str, dict[str, Any]] = {
    "alexnet": {"classifier": "classifier.6", **IMAGENET},
    "googlenet": {"classifier": "fc", "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)},
}
_AUXILIARY_CLASSIFIERS = ("aux1", "aux2")
_ADDED_TO_TIMM = ("nasnet_mobile", "se_bn_inception")
"""Modules beside this one, each of which registers a backbone of its name."""


class Headless(nn.Module):
    """A library's network without its classifier. Pretrained weights are stored as its state.

    The state also says how a weights file was pooled, so that it is enough to rebuild a trained network.
    """

    pooling: Tensor | None

    def __init__(
        self,
        source: Pretrained,
        image_size: int | None = None,
        download: bool = False,
        drop_path: float | None = None,
    ) -> None:
        super().__init__()
        options = {} if drop_path is None else {"drop_path_rate": drop_path}
        if source.library == "timm":
            network, facts = _from_timm(source.backbone, image_size, download, options)
        else:
            network, facts = _from_torchvision(source.backbone, download)
        if drop_path and not any(type(layer).__name__ == "DropPath" for layer in network.modules()):
            raise ValueError(f'backbone "{source.backbone}" has no branches to skip. Remove drop_path.')
        self.normalize, self.network = Normalize(facts["mean"], facts["std"]), network
        classifier = facts.get("classifier") or ()
        self._classifiers = (classifier,) if isinstance(classifier, str) else tuple(classifier)
        self.register_buffer("pooling", None)
        self.file_pool: Pool | None = None

    def load_stored(self, state: Mapping[str, Tensor]) -> None:
        self.follow(state, "")
        self.normalize.load_state_dict(_under("normalize.", state))
        self.load_tensors(_under("network.", state))

    def load_tensors(self, tensors: Mapping[str, Tensor]) -> Match:
        """Fills the whole network from a checkpoint's tensors, or raises Misfit."""
        match = find_tensors(tensors, self.network, self._classifiers)
        self.follow({f"network.{name}": value for name, value in match.state.items()}, "")
        self.network.load_state_dict(match.state, strict=False)  # a batch norm's counter may be absent
        return match

    def keep_pool(self, pool: Pool) -> None:
        self.file_pool, self.pooling = pool, self.normalize.mean.new_tensor([POOLS.index(pool)])

    def place_last_norm(self, after_pooling: bool) -> None:
        network: Any = self.network
        if has_movable_norm(network) and isinstance(
            network.fc_norm if after_pooling else network.norm, nn.Identity
        ):
            network.norm, network.fc_norm = network.fc_norm, network.norm

    def follow(self, state: Mapping[str, Tensor], prefix: str) -> None:
        """Pools as the network did whose state this is."""
        if f"{prefix}pooling" in state:
            self.keep_pool(POOLS[int(state[f"{prefix}pooling"])])
        before, after = (f"{prefix}network.{name}.weight" in state for name in ("norm", "fc_norm"))
        if before != after:
            self.place_last_norm(after)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any, **named: Any) -> None:
        self.follow(state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others, **named)


@cache
def published_settings(library: str, backbone: str) -> dict[str, Any]:
    """The `mean`, `std` and `pool` of the backbone's published weights."""
    if library == "torchvision":
        return _TORCHVISION[backbone] | {"pool": "mean"}
    network = None
    with (
        suppress(RuntimeError, NotImplementedError),
        torch.device("meta"),
    ):  # which spares drawing its weights
        network, facts = _from_timm(backbone, None, False, {})
    if network is None:
        with torch.random.fork_rng([]):
            network, facts = _from_timm(backbone, None, False, {})
    return {"mean": tuple(facts["mean"]), "std": tuple(facts["std"]), "pool": own_pool(network)}


def check_timm_name(name: str) -> None:
    timm = _timm()
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        closest = suggest(name.rpartition("/")[2], timm.list_models())
        advice = closest if closest.endswith("?") else "`timm.list_models()` has the names."
        raise ValueError(f'timm has no backbone "{name}". {advice}')
    if tag and name not in (tagged := timm.list_models(f"{architecture}.*", include_tags=True)):
        raise ValueError(f'timm has no weights "{name}". {suggest(name, tagged)}')


def _timm() -> Any:
    for name in _ADDED_TO_TIMM:
        import_module(f"drsweep.models.{name}")
    return import_module("timm")


def _from_timm(
    name: str, image_size: int | None, download: bool, options: dict[str, Any]
) -> tuple[nn.Module, dict[str, Any]]:
    timm = _timm()
    facts = timm.models.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": image_size} if image_size and facts and facts.fixed_input_size else {}
    try:
        network = timm.create_model(name, pretrained=download, num_classes=0, **size, **options)
    except TypeError as error:
        if "drop_path_rate" not in str(error):
            raise
        return _from_timm(name, image_size, download, {})
    return network, network.pretrained_cfg


def _from_torchvision(name: str, download: bool) -> tuple[nn.Module, dict[str, Any]]:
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
