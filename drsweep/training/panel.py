"""Several finished runs grading the same photos. A frozen backbone that they share is run once."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drsweep.answering import averaged, grades_of
from drsweep.training.config import RunConfig
from drsweep.training.frozen import features_key
from drsweep.training.grading import Answers, Thresholds, answers_from
from drsweep.training.inference import PREDICTION_KEY, Predictor
from drsweep.training.seeding import seeded

_PHOTOS_IN_MEMORY = 256


@dataclass(frozen=True)
class _Member:
    place: int
    config: RunConfig
    thresholds: Thresholds | None
    head: nn.Module
    """Reads its group's features. Without a frozen backbone, this is the whole network."""


@dataclass
class _Group:
    predictor: Predictor
    features: Callable[[Tensor], Tensor]
    members: list[_Member] = field(default_factory=list)


@dataclass(frozen=True)
class _Template:
    """What a later run of the same config needs to join a group without building its backbone."""

    group: _Group
    head: nn.Module
    frozen: dict[str, Tensor]


class Panel:
    def __init__(self, classes: int, device: torch.device | None = None) -> None:
        self._classes, self._device, self._count = classes, device, 0
        self._groups: dict[object, _Group] = {}
        self._templates: dict[str, _Template] = {}

    def add(self, config: RunConfig, weights: dict[str, Tensor], thresholds: Thresholds | None) -> None:
        own = {name.removeprefix("head."): each for name, each in weights.items() if name.startswith("head.")}
        frozen = {name: each for name, each in weights.items() if not name.startswith("head.")}
        template = self._templates.get(repr(config))
        if template and _are_equal(template.frozen, frozen):
            group, head = template.group, deepcopy(template.head)
            head.load_state_dict(own)
        else:
            group, head = self._build(config, weights, thresholds, frozen)
        group.members.append(_Member(self._count, config, thresholds, head))
        self._count += 1

    def answers(self, images: NDArray[np.uint8], rows: NDArray[np.int64], tta: bool) -> list[Answers]:
        """Return each run's answers for these rows of N×H×W×3 images, in the order of adding."""
        found = {}
        for group in self._groups.values():
            for member, outputs in zip(group.members, _outputs(group, images, rows, tta), strict=True):
                found[member.place] = self._over_views(member, outputs)
        return [found[place] for place in range(self._count)]

    def _build(
        self,
        config: RunConfig,
        weights: dict[str, Tensor],
        thresholds: Thresholds | None,
        frozen: dict[str, Tensor],
    ) -> tuple[_Group, nn.Module]:
        predictor = Predictor(config, self._classes, weights, thresholds, self._device)
        network = predictor.network
        key = features_key(network, config.model, predictor.task, predictor.runtime)
        network.eval()
        if key is None:
            return self._groups.setdefault(self._count, _Group(predictor, lambda photos: photos)), network
        backbone, head = network.get_submodule("backbone"), network.get_submodule("head")
        group = self._groups.setdefault(key, _Group(predictor, backbone))
        self._templates[repr(config)] = _Template(group, deepcopy(head), frozen)
        return group, head

    def _over_views(self, member: _Member, outputs_VNK: Tensor) -> Answers:
        loss = member.config.loss
        views = [answers_from(outputs, loss, self._classes, member.thresholds) for outputs in outputs_VNK]
        if len(views) == 1:
            return views[0]
        mean = averaged([view.probabilities for view in views])
        return Answers(grades_of(mean, loss.name), mean, outputs_VNK.mean(0).numpy())


def views_of(photos_NCHW: Tensor, tta: bool) -> Iterator[Tensor]:
    """Yield the photos as they are and, for TTA, in their seven other flips and quarter turns."""
    yield photos_NCHW
    for code in range(1, 8 if tta else 1):
        mirrored = photos_NCHW.flip(3) if code >= 4 else photos_NCHW
        yield mirrored.rot90(code % 4, (2, 3)).contiguous(memory_format=torch.channels_last)


def _outputs(group: _Group, images: NDArray[np.uint8], rows: NDArray[np.int64], tta: bool) -> list[Tensor]:
    """Return each member's outputs, as views × photos × outputs."""
    runtime = group.predictor.runtime
    counts = [member.config.loss.output_count(group.predictor.classes) for member in group.members]
    outputs = [torch.empty(8 if tta else 1, len(rows), count) for count in counts]
    chunks = (
        images[rows[start : start + _PHOTOS_IN_MEMORY]] for start in range(0, len(rows), _PHOTOS_IN_MEMORY)
    )
    done = 0
    with seeded(PREDICTION_KEY, runtime.device):
        for photos in (batch for chunk in chunks for batch in group.predictor.batches(chunk)):
            for view, turned in enumerate(views_of(photos, tta)):
                features = runtime.infer(group.features, turned)
                for member, own in zip(group.members, outputs, strict=True):
                    # A head may change its input in place.
                    own[view, done : done + len(photos)] = runtime.infer(member.head, features.clone())
            done += len(photos)
    return outputs


def _are_equal(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(
        each is second[name] or each.equal(second[name]) for name, each in first.items()
    )
