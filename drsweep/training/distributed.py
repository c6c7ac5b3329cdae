"""The processes that train one run together. A run alone is the case of one."""

from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from drsweep.training.batch_norm import SharedStatistics, batch_norm_layers
from drsweep.training.data import Rows

T = TypeVar("T")


class Workers:
    def __init__(self) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank, self.count = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
        self.statistics = SharedStatistics()

    def share(self, rows: Rows, most: int) -> list[Rows]:
        """This worker's rows, in passes of at most `most`. All get as many passes, so some may be empty."""
        passes = -(-len(rows) // (most * self.count))
        if passes * self.count <= 1:
            return [rows]
        return np.array_split(rows, passes * self.count)[self.rank :: self.count]

    def in_parallel(self, network: nn.Module) -> nn.Module:
        """The network with its gradients averaged, and its batch norm synchronised, across the workers."""
        if self.count == 1:
            return network
        for layer in batch_norm_layers(network):
            self.statistics.take_over(layer)
        return DistributedDataParallel(network)

    def accumulating(self, parallel: nn.Module, more_to_come: bool) -> AbstractContextManager[None]:
        """Gradients are exchanged once for a batch, with its last pass."""
        if more_to_come and isinstance(parallel, DistributedDataParallel):
            return parallel.no_sync()
        return nullcontext()

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Every worker's value, in the order of their ranks."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def agree_on_buffers(self, network: nn.Module) -> None:
        """A plug-in's buffers may drift apart. All must score the model that the first worker saves."""
        if self.count > 1:
            for buffer in network.buffers():
                distributed.broadcast(buffer, 0)
