"""Training the CCT's 3×3 convolutions on a CPU by Winograd's method (Lavin and Gray 2016).

It makes each 4×4 tile of the output from 36 products in place of 144. cuDNN does so by itself, and oneDNN
does not. Written as matrix products, it also gets its backward pass from autograd.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

# F(4, 3) along one axis, at the points 0, ±1, ±2 and infinity.
_INPUT = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1.0],
    ]
)
_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1.0]])

# Outside these, the transforms cost what the products save.
_FEWEST_CHANNELS, _FEWEST_PHOTOS, _LARGEST_SIDE = 64, 32, 16
_PIXELS_AT_ONCE = 8192  # which keeps the products in the processor's cache


class WinogradConv2d(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        photos, channels, side, width = input.shape
        fills_its_tiles = 7 * (-side % 4) <= side
        if not (
            self.training and photos >= _FEWEST_PHOTOS and width == side <= _LARGEST_SIDE and fills_its_tiles
        ):
            return super().forward(input)
        kernels = torch.kron(_KERNEL, _KERNEL) @ self.weight.permute(2, 3, 1, 0).reshape(9, -1)
        kernels = kernels.view(6, 1, 6, channels, -1).expand(-1, -(-side // 4), -1, -1, -1).flatten(0, 2)
        parts_NHWC = input.permute(0, 2, 3, 1).split(_PIXELS_AT_ONCE // side**2)
        return torch.cat([_convolve(part, kernels) for part in parts_NHWC]).contiguous().permute(0, 3, 1, 2)


def _convolve(input_NHWC: Tensor, kernels: Tensor) -> Tensor:
    photos, side, _, channels = input_NHWC.shape
    spread, gather = _transforms(side)
    points = len(spread)
    # With the positions first, each transform is one product over all photos and channels.
    rows = (spread @ input_NHWC.permute(1, 2, 0, 3).reshape(side, -1)).view(points, side, -1)
    inputs = torch.bmm(spread.expand(points, -1, -1), rows).view(len(kernels), -1, channels)
    rows = (gather @ torch.bmm(inputs, kernels).view(points, -1)).view(side, points, -1)
    return torch.bmm(gather.expand(side, -1, -1), rows).view(side, side, photos, -1).permute(2, 0, 1, 3)


def use_winograd(network: nn.Module) -> None:
    """Change how the fitting convolutions train. The numbers change by rounding alone."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
            and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
            and layer.bias is None
            and layer.in_channels >= _FEWEST_CHANNELS
        ):
            layer.__class__ = WinogradConv2d


@cache
def _transforms(side: int) -> tuple[Tensor, Tensor]:
    """Return the matrices from a line of pixels to the points of all its tiles, and back. Zeros pad it."""
    tiles = -(-side // 4)
    shifted = [functional.pad(_INPUT, (4 * tile, 4 * (tiles - 1 - tile))) for tile in range(tiles)]
    spread = torch.stack(shifted, 1).flatten(0, 1)[:, 1 : side + 1].contiguous()
    gather = torch.einsum("ip,tu->tipu", _OUTPUT, torch.eye(tiles)).reshape(4 * tiles, -1)[:side]
    return spread, gather
