"""Several finished runs grading the same photos. A frozen backbone that they share is run once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drsweep.answering import averaged, grades_of
from drsweep.training.augment import oriented
from drsweep.training.config import RunConfig
from drsweep.training.data import Rows
from drsweep.training.frozen import FixedFront, fixed_front
from drsweep.training.grading import Answers, Thresholds, answers_from
from drsweep.training.inference import PREDICTION_KEY, Predictor
from drsweep.training.sections import Located
from drsweep.training.seeding import seeded
from drsweep.training.stored_features import stored_features

_ORIENTATIONS = 8
_PHOTOS_IN_MEMORY = 256
_PHOTOS_AT_ONCE = 32


@dataclass(frozen=True)
class _Built:
    """A network that runs of one config take turns in, as they differ only behind its fixed front."""

    predictor: Predictor
    group: object
    parts: FixedFront | None
    rest: Callable[[Tensor], Tensor]
    fixed: dict[str, Tensor]
    """The front's weights, as they were given."""
    slots: dict[str, Tensor]
    """The network's other tensors, into which each run's own are copied."""


@dataclass(frozen=True)
class _Member:
    built: _Built
    own: dict[str, Tensor]
    thresholds: Thresholds | None

    @torch.no_grad()
    def outputs(self, features: Tensor) -> Tensor:
        for name, slot in self.built.slots.items():
            slot.copy_(self.own[name])
        # A head may change its input in place.
        return self.built.predictor.runtime.infer(self.built.rest, features.clone()).cpu()


class Panel:
    def __init__(self, classes: int, device: torch.device | None = None) -> None:
        self._classes, self._device = classes, device
        self._members: list[_Member] = []
        self._shared: dict[str, _Built] = {}

    def add(
        self, config: RunConfig, weights: dict[str, Tensor], thresholds: Thresholds | None, precision: str
    ) -> None:
        key = repr([config, precision])
        built = self._shared.get(key)
        if not (built and _fit(weights, built)):
            built = self._build(config, weights, precision)
            if built.fixed:
                self._shared[key] = built
        own = {name: weights[name].to(slot.device) for name, slot in built.slots.items()}
        self._members.append(_Member(built, own, thresholds))

    def answers(
        self, images: NDArray[np.uint8], rows: Rows, tta: bool, located: Located | None = None
    ) -> list[Answers]:
        """Return each run's answers for some rows of N×H×W×3 images, in the order of adding.

        With `located`, frozen features are read from the node's cache, and those that it lacks are added.
        """
        groups: dict[object, dict[int, _Member]] = {}
        for place, member in enumerate(self._members):
            groups.setdefault(member.built.group, {})[place] = member
        outputs: dict[int, Tensor] = {}
        for members in groups.values():
            outputs |= zip(members, _outputs([*members.values()], images, rows, tta, located), strict=True)
        return [self._over_views(member, outputs[place]) for place, member in enumerate(self._members)]

    def _build(self, config: RunConfig, weights: dict[str, Tensor], precision: str) -> _Built:
        predictor = Predictor(config, self._classes, weights, None, self._device, precision)
        network = predictor.network
        with seeded(PREDICTION_KEY, predictor.runtime.device):
            parts = fixed_front(network, config.model, predictor.task, predictor.runtime)
        network.eval()
        if parts is None:
            return _Built(predictor, object(), None, network, {}, {})
        in_front = {*parts.front.parameters(), *parts.front.buffers()}
        slots = {
            name: each for name, each in network.state_dict(keep_vars=True).items() if each not in in_front
        }
        fixed = {name: each for name, each in weights.items() if name not in slots}
        return _Built(predictor, parts.key, parts, parts.rest.eval(), fixed, slots)

    def _over_views(self, member: _Member, outputs_VNK: Tensor) -> Answers:
        loss = member.built.predictor.config.loss
        views = [answers_from(outputs, loss, self._classes, member.thresholds) for outputs in outputs_VNK]
        if len(views) == 1:
            return views[0]
        mean = averaged([view.probabilities for view in views])
        return Answers(grades_of(mean, loss.name), mean, outputs_VNK.mean(0).numpy())


def views_of(photos_NCHW: Tensor, tta: bool) -> Iterator[Tensor]:
    """Yield the photos as they are and, for TTA, in their seven other flips and quarter turns."""
    for orientation in range(_ORIENTATIONS if tta else 1):
        yield oriented(photos_NCHW, orientation).contiguous(memory_format=torch.channels_last)


def _outputs(
    members: Sequence[_Member], images: NDArray[np.uint8], rows: Rows, tta: bool, located: Located | None
) -> list[Tensor]:
    """Return the outputs of members that share a front, each as views × photos × outputs."""
    built = members[0].built
    outputs = [
        torch.empty(_ORIENTATIONS if tta else 1, len(rows), each.built.predictor.width) for each in members
    ]
    done = [0] * _ORIENTATIONS
    with seeded(PREDICTION_KEY, built.predictor.runtime.device):
        for view, features in _features(built, images, rows, tta, located):
            for member, own in zip(members, outputs, strict=True):
                own[view, done[view] : done[view] + len(features)] = member.outputs(features)
            done[view] += len(features)
    return outputs


def _features(
    built: _Built, images: NDArray[np.uint8], rows: Rows, tta: bool, located: Located | None
) -> Iterator[tuple[int, Tensor]]:
    """Yield a view and what the network's rest takes for it, batch by batch."""
    predictor, parts, views = built.predictor, built.parts, range(_ORIENTATIONS if tta else 1)
    if parts and located and (read := stored_features(parts, predictor.runtime, located, rows, views)):
        for batch in _in_parts(
            rows, min(_PHOTOS_AT_ONCE, predictor.config.micro_batch or predictor.config.batch_size)
        ):
            yield from ((view, read(batch, view)) for view in views)
        return
    for chunk in _in_parts(rows, _PHOTOS_IN_MEMORY):
        for photos in predictor.batches(images[chunk]):
            for view, turned in enumerate(views_of(photos, tta)):
                yield view, predictor.runtime.infer(parts.front, turned) if parts else turned


def _in_parts(rows: Rows, size: int) -> list[Rows]:
    return np.split(rows, range(size, len(rows), size))


def _fit(weights: dict[str, Tensor], built: _Built) -> bool:
    """Whether the weights have that network's very front."""
    return weights.keys() == built.fixed.keys() | built.slots.keys() and all(
        each is weights[name] or each.equal(weights[name]) for name, each in built.fixed.items()
    )
