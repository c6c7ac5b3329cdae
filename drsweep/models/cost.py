"""Counting a network's multiply-adds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
# Each matrix product, and which of its arguments is the left factor.
_PRODUCTS = {aten.mm: 0, aten.bmm: 0, aten.addmm: 1, aten.baddbmm: 1}


class MultiplyAdds(TorchDispatchMode):
    """Sums over convolutions and matrix products.

    PyTorch's own FlopCounterMode imports its compiler, which costs every worker seconds.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.total = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # hiding from the compiler means importing it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket in _PRODUCTS:
            self.total += result.numel() * args[_PRODUCTS[func.overloadpacket]].shape[-1]
        elif func.overloadpacket is aten.convolution:
            features, weight, transposed = args[0], args[1], args[6]
            self.total += (features if transposed else result).numel() * weight[0].numel()
        return result


@contextmanager
def counting_multiply_adds() -> Iterator[MultiplyAdds]:
    counter = MultiplyAdds()
    # Fused attention differs between devices and hides its products. Gradients keep nn.Transformer unfused.
    with sdpa_kernel(SDPBackend.MATH), torch.enable_grad(), counter:
        yield counter
