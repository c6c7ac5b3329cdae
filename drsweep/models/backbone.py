"""A library's network as the backbone of a model: what it gives the head, and which of it trains."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Pretrained, Task
from drsweep.models.depth import Depths, backbone_depths, layers_within
from drsweep.models.features import Features, Pool, at_levels, final_features, last_stage, own_pool, pooled
from drsweep.models.libraries import Headless
from drsweep.models.lora import add_adapters

SMALLEST_PHOTO = {"alexnet": 63, "inception_v3": 75}
"""These papers' baselines have unpadded layers that run out of pixels. Smaller photos are enlarged."""


class _Probed(NamedTuple):
    """What a trial pass shows of a backbone, whatever its weights are."""

    width: int
    read: Callable[[Any, Tensor], Features | None]
    unused: list[str]
    """The names of the weights that its features do not depend on."""


_PROBED: dict[tuple[object, ...], _Probed] = {}
"""A worker builds the same backbone for run after run, and the probe costs as much as a small run."""


class Backbone(Headless):
    """Photos to N×width features or, unpooled, to an N×width×H×W map."""

    def __init__(
        self,
        source: Pretrained,
        task: Task,
        pooled: bool,
        drop_path: float | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        pool: tuple[Pool, ...] | None = None,
        levels: int | None = None,
    ) -> None:
        side = max(task.image_size, SMALLEST_PHOTO.get(source.backbone.partition(".")[0], 0))
        super().__init__(source, side, drop_path=drop_path)
        self._name, self._side, self._pooled, self._pool = source.backbone, side, pooled, pool
        self._levels = levels
        self._read: Callable[[Any, Tensor], Features | None] = final_features
        self._trimmed: dict[str, nn.Module] = {}
        self._normalisation = {name: value for name, value in (("mean", mean), ("std", std)) if value}
        self.fixed_layers: list[nn.Module] = []
        """The layers before the last blocks, where only those train."""
        self.open_layers: list[nn.Module] = []
        self._fixed_statistics: list[nn.Module] = []
        if task.pretrained:
            norm_follows_pooling = not isinstance(
                getattr(self.network, "fc_norm", nn.Identity()), nn.Identity
            )
            self.load_stored(safetensors.torch.load_file(task.pretrained))
            if not pooled:
                self.place_last_norm(norm_follows_pooling)
        self.normalize.load_state_dict(self._given_normalisation(""), strict=False)
        self.width = self._measure_and_trim()

    def forward(self, photos: Tensor) -> Tensor:
        if photos.shape[-1] < self._side:
            photos = functional.interpolate(photos, self._side, mode="bilinear")
        photos = self.normalize(photos)
        if self._levels:
            pools = self._other_pool() or ("token" if own_pool(self.network) == "token" else "mean",)
            levels = at_levels(self.network, photos, self._levels)
            return torch.cat([pooled(self.network, each, pools) for each in levels], dim=1)
        if self._pooled and not self._other_pool():
            own: Tensor = self.network(photos)
            return own
        features = self._read(self.network, photos)
        if features is None:
            remedy = "remove pool" if self._pooled else "use `model: timm`, which needs none"
            raise ValueError(f'backbone "{self._name}" gives no map of features. Change it, or {remedy}.')
        return pooled(self.network, features, self._other_pool()) if self._pooled else features.map_NCHW

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in (*self.fixed_layers, *self._fixed_statistics):
            layer.eval()
        return self

    def blank_photo(self) -> Tensor:
        return self.normalize.mean.new_zeros(1, 3, self._side, self._side)

    def depths(self) -> Depths:
        """Each weight's depth: 1 in the last block, 2 in the one before, and 0 after the blocks."""
        return backbone_depths(self.network, self._try_one_photo)

    def train_only(self, blocks: int | None, lora: int | None) -> None:
        """Fixes all but the last blocks, with batch norm's statistics. With `lora` only adapters train."""
        depths = self.depths()
        count = max(depths.values()) - 1
        if blocks and blocks > count:
            raise ValueError(f'unfreeze is {blocks}, and backbone "{self._name}" has {count} blocks.')
        fixed = {weight for weight, depth in depths.items() if depth > (blocks or count)}
        for weight in fixed:
            weight.requires_grad_(False)
        if lora:
            add_adapters(self.network, lora, depths.keys() - fixed, self._try_one_photo)
            self._fixed_statistics = [layer for layer in self.modules() if hasattr(layer, "running_mean")]
        if blocks:
            self.fixed_layers = list(layers_within(self.network, fixed))
            self.open_layers = list(layers_within(self.network, set(self.network.parameters()) - fixed))
        self.train()

    def _other_pool(self) -> tuple[Pool, ...]:
        """The pooling, unless it is the library's own."""
        pool = self._pool or ((self.file_pool,) if self.file_pool else ())
        return () if pool == (own_pool(self.network),) else pool

    def _try_one_photo(self) -> Tensor:
        was_training = self.training
        features: Tensor = self.eval()(self.blank_photo())
        self.train(was_training)
        return features

    def _measure_and_trim(self) -> int:
        """The width of the features. Layers that they skip go, as DDP needs a gradient for each weight."""
        weights = dict(self.network.named_parameters())
        key = (self._name, self._side, self._pooled, self._other_pool(), self._levels, *weights)
        if not (found := _PROBED.get(key)):
            before = torch.get_rng_state()
            found = self._probe()
            if before.equal(torch.get_rng_state()):  # or skipping the probe would change a seed's run
                _PROBED[key] = found
        self._read, unused = found.read, {weights[name] for name in found.unused}
        for weight in unused:
            weight.requires_grad_(False)
        for name, layer in list(self.network.named_children()):
            may_be_iterated = (self._levels or self._read is last_stage) and isinstance(layer, nn.ModuleList)
            if (own := set(layer.parameters())) and own <= unused and not may_be_iterated:
                self._trimmed[name] = layer
                self.network.set_submodule(name, nn.Identity())
        self.train()
        return found.width

    def _probe(self) -> _Probed:
        reads_map = bool(not self._pooled or self._other_pool() or self._levels)
        try:
            with torch.no_grad():
                if (
                    reads_map
                    and not self._levels
                    and final_features(self.network.eval(), self.blank_photo()) is None
                ):
                    self._read = last_stage
            with torch.set_grad_enabled(reads_map):
                features = self._try_one_photo()
        except (RuntimeError, AssertionError) as error:
            made_for = getattr(self.network, "pretrained_cfg", {}).get("input_size", [self._side])[-1]
            if made_for != self._side:
                advice = f'Backbone "{self._name}" was made for {made_for} px: try that image_size.'
                error.args = (f"{str(error).rstrip('.') or 'it cannot run at this size'}. {advice}",)
            raise
        return _Probed(int(features.shape[1]), self._read, self._unused_by(features) if reads_map else [])

    def _unused_by(self, features: Tensor) -> list[str]:
        weights = {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}
        gradients = torch.autograd.grad(
            features, [*weights.values()], torch.ones_like(features), allow_unused=True
        )
        return [name for name, gradient in zip(weights, gradients, strict=True) if gradient is None]

    def _given_normalisation(self, prefix: str) -> dict[str, Tensor]:
        return {
            prefix + name: torch.tensor(value).view(3, 1, 1) for name, value in self._normalisation.items()
        }

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any, **named: Any) -> None:
        state_dict.update(self._given_normalisation(f"{prefix}normalize."))  # an option outranks `init_from`
        if (
            self._read is last_stage
            and "norm" in self._trimmed
            and f"{prefix}network.norm.weight" in state_dict
        ):
            self.network.norm, self._read = self._trimmed.pop("norm"), _class_tokens
        super()._load_from_state_dict(state_dict, prefix, *others, **named)


def _class_tokens(network: Any, photos: Tensor) -> Features:
    """What version 0.1.0 took for PiT's map. The models that it trained must still give their answers."""
    return Features(network.forward_features(photos).permute(0, 2, 1).unsqueeze(2))
