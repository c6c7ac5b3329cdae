"""The gradient of one batch's loss, which is the same however workers and passes divide the batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from drsweep.training.batch_norm import batch_norm_layers
from drsweep.training.batches import rows_of, to_device
from drsweep.training.config import RunConfig
from drsweep.training.data import Data, Rows, Sampler
from drsweep.training.distributed import Workers
from drsweep.training.inference import Runtime
from drsweep.training.losses import BatchLoss, extras_of, logits_of
from drsweep.training.mixing import Mix
from drsweep.training.network import Network
from drsweep.training.seeding import generator_states, set_generator_states


class _Pass(NamedTuple):
    """What one worker puts through the network at once."""

    rows: Rows
    partners: Rows
    """The rows that these are mixed with, if they are."""
    fewest: int
    """The number of photos that stand-ins must bring it up to."""


class Backpropagation:
    def __init__(
        self,
        config: RunConfig,
        data: Data,
        sampler: Sampler,
        network: Network,
        runtime: Runtime,
        workers: Workers,
    ) -> None:
        self._config, self._sampler, self._network = config, sampler, network
        self._runtime, self._workers, device = runtime, workers, runtime.device
        self.parallel = workers.in_parallel(network.trained)
        self.scaler = torch.GradScaler(device.type, enabled=runtime.dtype == torch.float16)
        if config.augment.mixup or config.augment.cutmix:
            self._feed = network.photos(data.train, config.augment)  # they are mixed before any frozen front
        else:
            self._feed = network.feed(data.train, config.augment, data.cache)
        self._labels = rows_of(data.train.labels, device)
        self._class_weights = to_device(sampler.class_weights().astype(np.float32), device)
        self._has_batch_norm = bool(batch_norm_layers(network.trained))

    def run(self, batch: Rows, mix: Mix | None) -> Tensor:
        """Adds the batch's gradient to the weights', and returns this worker's loss.

        That is scaled so that its mean over the workers, which DDP takes, is the batch's.
        """
        options, workers, passes = self._config.loss, self._workers, self._passes(batch)
        scale, total = workers.count / len(batch), torch.zeros((), device=self._runtime.device)
        all_terms = (
            self._rehearse(passes, mix) if isinstance(options, BatchLoss) and len(passes) > 1 else None
        )
        for number, part in enumerate(passes, 1):
            with workers.accumulating(self.parallel, more_to_come=number < len(passes)):
                summed, terms = self._sums(self.parallel, part, mix)
                loss = summed * scale
                if isinstance(options, BatchLoss) and terms is not None:
                    means = workers.sum(terms.detach().clone()) if all_terms is None else all_terms
                    # This has the value of the whole batch, and the gradient of this pass's photos.
                    of_batch = options.of_means(means / len(batch) + (terms - terms.detach()) * scale)
                    loss = loss + (of_batch if number == 1 else of_batch - of_batch.detach())
                if number == 1 and (penalty := options.penalty(self._network.trained)) is not None:
                    loss = loss + penalty
                self.scaler.scale(loss).backward()
            total += loss.detach()
        return total

    def _passes(self, batch: Rows) -> list[_Pass]:
        """DDP needs a pass on every worker, and batch norm two photos among all the workers."""
        workers, places, partners = self._workers, np.arange(len(batch)), batch[::-1]
        if not self._has_batch_norm:
            shares = [(own, 1) for own in workers.share(places, self._network.pass_size)]
        else:
            # Which photos are normalised together must not depend on the workers, so they divide each pass.
            passes = np.array_split(places, -(-len(batch) // (self._config.micro_batch or len(batch))))
            shares = [
                (np.array_split(each, workers.count)[workers.rank], 1 + (len(each) == 1)) for each in passes
            ]
        return [_Pass(batch[own], partners[own], fewest) for own, fewest in shares]

    @torch.no_grad()
    def _rehearse(self, passes: list[_Pass], mix: Mix | None) -> Tensor:
        """Sums a batch loss's terms over all passes and workers. It leaves no trace, so the passes repeat."""
        network, device = self._network.trained, self._runtime.device
        self._workers.agree_on_buffers(network)
        states, buffers = generator_states(device), [buffer.clone() for buffer in network.buffers()]
        sums = [self._sums(network, part, mix)[1] for part in passes]
        set_generator_states(states, device)
        for buffer, before in zip(network.buffers(), buffers, strict=False):
            buffer.copy_(before)
        return self._workers.sum(torch.stack([each for each in sums if each is not None]).sum(0))

    def _sums(self, network: nn.Module, part: _Pass, mix: Mix | None) -> tuple[Tensor, Tensor | None]:
        """The weighted sum of a pass's losses, and that of a batch loss's terms."""
        options, (rows, partners, fewest), count = self._config.loss, part, len(part.rows)
        if count < fewest:  # stand-ins add no loss
            stand_ins = self._sampler.rows[torch.randint(len(self._sampler.rows), (fewest - count,)).numpy()]
            rows, partners = np.append(rows, stand_ins), np.append(partners, stand_ins)
        self._workers.statistics.idle = count == 0
        inputs = self._feed(rows)
        if mix:
            inputs = self._network.inputs(mix.of(inputs, self._feed(partners)))
        with self._runtime.autocast():
            returned = network(inputs)
        outputs, extras = logits_of(returned).float(), extras_of(returned)
        extras = tree_map_only(Tensor, _widened, extras) if extras else ()
        sums, terms = [], []
        for labelled, share in [(rows, mix.share), (partners, 1 - mix.share)] if mix else [(rows, 1)]:
            labels = self._labels(labelled)
            losses, weights = options.per_photo(outputs, labels), share * self._class_weights[labels]
            if extras and (more := options.extra_loss(outputs, extras, labels)) is not None:
                losses = losses + more
            sums.append((losses * weights)[:count].sum())
            if isinstance(options, BatchLoss):
                terms.append((options.terms(outputs, labels) * weights[:, None])[:count].sum(0))
        # DDP needs a gradient for every weight, also for those whose outputs this loss does not read.
        sums += [0 * each.sum() for each in tree_leaves(extras) if getattr(each, "requires_grad", False)]
        return sum(sums[1:], sums[0]), sum(terms[1:], terms[0]) if terms else None


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor
