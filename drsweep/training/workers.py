"""The processes that train one run together. A run alone is the case of one."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from drsweep.training.data import Rows


class Workers:
    def __init__(self, device: torch.device) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank, self.count = (distributed.get_rank(), distributed.get_world_size()) if joined else (0, 1)
        self._device = device

    def share(self, rows: Rows, most: int) -> list[Rows]:
        """This worker's rows, in pieces of at most `most`. All get as many pieces, so some may be empty."""
        pieces = -(-len(rows) // (most * self.count))
        if pieces * self.count <= 1:
            return [rows]
        return np.array_split(rows, pieces * self.count)[self.rank :: self.count]

    def with_shared_batch_norm(self, network: nn.Module) -> nn.Module:
        """PyTorch can synchronise batch norm on GPUs only."""
        if self.count == 1 or self._device.type != "cuda":
            return network
        # timm's converter also knows its own layers that join a norm and an activation, which torch's breaks.
        from timm.layers.norm_act import convert_sync_batchnorm

        converted: nn.Module = convert_sync_batchnorm(network)
        return converted

    def in_parallel(self, network: nn.Module) -> nn.Module:
        return network if self.count == 1 else DistributedDataParallel(network)

    def accumulating(self, parallel: nn.Module, more_to_come: bool) -> AbstractContextManager[None]:
        """Gradients are exchanged once for a batch, with its last piece."""
        if more_to_come and isinstance(parallel, DistributedDataParallel):
            return parallel.no_sync()
        return nullcontext()

    def sum(self, values: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(values)
        return values

    def agree_on_buffers(self, network: nn.Module) -> None:
        """Batch norm statistics drift apart on CPUs. All must score the model that the first worker saves."""
        if self.count > 1:
            for buffer in network.buffers():
                distributed.broadcast(buffer, 0)
