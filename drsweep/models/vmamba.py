"""VMamba, with the local branch and squeeze-and-excitation of VMamba-m. Maps are N×H×W×C throughout."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from drsweep.models.base import Model, Task
from drsweep.models.layers import Normalize, Residual, bottleneck, rising_rates
from drsweep.models.selective_scan import selective_scan
from drsweep.options import option, register

PATCH = 4


@register("vmamba")
@dataclass(frozen=True)
class VMamba(Model):
    """A visual state-space model. The defaults are VMamba-m; without `local` and `se` it is VMamba-T."""

    local: bool = option(True, "Send half of each block's channels through local convolutions.")
    se: bool = option(True, "Send that half through squeeze-and-excitation.")
    directions: Literal[1, 4] = option(4, "Scan by rows alone, or by rows and columns, both ways.")
    depths: tuple[int, ...] = option((2, 2, 9, 2), "Blocks in each stage.", min_length=1, max_length=6)
    widths: tuple[int, ...] = option((96, 192, 384, 768), "Channels in each.", min_length=1, max_length=6)
    state_size: int = option(16, "States for each channel of the scan.", ge=1, le=256)
    stochastic_depth: float = option(0.2, "Chance of skipping the last block.", ge=0, lt=1)

    def __post_init__(self) -> None:
        if len(self.depths) != len(self.widths):
            counts = f"depths has {len(self.depths)} stages and widths has {len(self.widths)}"
            raise ValueError(f"{counts}. Give both for each stage.")
        if not all(1 <= depth <= 64 for depth in self.depths):
            raise ValueError("each of depths must lie between 1 and 64.")
        if not all(4 <= width <= 4096 and width % 2 == 0 for width in self.widths):
            raise ValueError("each of widths must be an even number between 4 and 4096.")

    def build(self, task: Task) -> nn.Module:
        width = self.widths[0]
        layers: list[nn.Module] = [Normalize(), PatchEmbedding(width), nn.LayerNorm(width)]
        rates = iter(rising_rates(self.stochastic_depth, sum(self.depths)))
        for stage, (depth, width) in enumerate(zip(self.depths, self.widths, strict=True)):
            if stage:
                layers.append(PatchMerging(self.widths[stage - 1], width))
            layers += [Residual(self._mixer(width), stochastic_depth=next(rates)) for _ in range(depth)]
        return nn.Sequential(*layers, nn.LayerNorm(width), MeanOverMap(), nn.Linear(width, task.outputs))

    def _mixer(self, width: int) -> nn.Module:
        half = width // 2
        second = _local_convolutions(half) if self.local else []
        if self.se:
            second.append(SqueezeExcitation(half))
        scan = GatedScan(half if second else width, self.directions, self.state_size)
        return TwoBranches(scan, nn.Sequential(*second)) if second else scan


def _local_convolutions(width: int) -> list[nn.Module]:
    return [
        nn.BatchNorm2d(width),
        nn.Conv2d(width, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(width, width, 1),
    ]


def _with_channels_first(layer: nn.Module, map_NHWC: Tensor) -> Tensor:
    """Costs no copy, as the convolutions are channels-last in memory."""
    result: Tensor = layer(map_NHWC.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    return result


class PatchEmbedding(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(3, width, PATCH, PATCH)

    def forward(self, photos: Tensor) -> Tensor:
        short = -photos.shape[-1] % PATCH
        return super().forward(functional.pad(photos, (0, short, 0, short))).permute(0, 2, 3, 1)


class PatchMerging(nn.Module):
    """Halves the side by joining each 2×2 positions."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.merge = nn.Sequential(nn.LayerNorm(4 * inputs), nn.Linear(4 * inputs, outputs, bias=False))

    def forward(self, map_NHWC: Tensor) -> Tensor:
        odd = map_NHWC.shape[1] % 2
        pairs = functional.pad(map_NHWC, (0, 0, 0, odd, 0, odd)).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
        merged: Tensor = self.merge(pairs.transpose(2, 3).flatten(3))
        return merged


class MeanOverMap(nn.Module):
    def forward(self, map_NHWC: Tensor) -> Tensor:
        return map_NHWC.mean((1, 2))


class SqueezeExcitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.excite = bottleneck(width, nn.ReLU())

    def forward(self, map_NCHW: Tensor) -> Tensor:
        weights_NC: Tensor = self.excite(map_NCHW.mean((2, 3))).sigmoid()
        return map_NCHW * weights_NC[:, :, None, None]


class TwoBranches(nn.Module):
    """Half of the channels take each branch. Interleaving them gives each branch a share of the other's."""

    def __init__(self, scan: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.scan, self.second = scan, second

    def forward(self, map_NHWC: Tensor) -> Tensor:
        left, right = map_NHWC.chunk(2, dim=3)
        halves = [self.scan(left), _with_channels_first(self.second, right.contiguous())]
        return torch.stack(halves, dim=4).flatten(3)


class GatedScan(nn.Module):
    def __init__(self, width: int, directions: int, state_size: int) -> None:
        super().__init__()
        inner = 2 * width
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * inner, bias=False))
        self.blur = nn.Sequential(nn.Conv2d(inner, inner, 3, padding=1, groups=inner), nn.SiLU())
        self.scan = nn.Sequential(Scan2d(inner, directions, state_size, -(-width // 16)), nn.LayerNorm(inner))
        self.reduce = nn.Linear(inner, width, bias=False)

    def forward(self, map_NHWC: Tensor) -> Tensor:
        stream, gate = self.expand(map_NHWC).chunk(2, dim=3)
        scanned = self.scan(_with_channels_first(self.blur, stream.contiguous()))
        reduced: Tensor = self.reduce(scanned * functional.silu(gate))
        return reduced


class Scan2d(nn.Module):
    """The sum of one selective scan for each direction, each with its own parameters."""

    def __init__(self, channels: int, directions: int, state_size: int, rank: int) -> None:
        super().__init__()
        self.directions, self.sizes = directions, (rank, state_size, state_size)
        self.select = _linear_weights(directions, channels, sum(self.sizes))
        self.to_delta = _linear_weights(directions, rank, channels)
        # These three are flat, which exempts them from weight decay as it does biases.
        delta = torch.empty(directions * channels).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.delta_bias = nn.Parameter(delta.expm1().log())  # softplus gives delta back
        rates_KND = torch.arange(1.0, state_size + 1)[:, None].expand(directions, -1, channels)
        self.log_rates = nn.Parameter(rates_KND.log().flatten())
        self.skip = nn.Parameter(torch.ones(directions * channels))

    def forward(self, map_NHWC: Tensor) -> Tensor:
        _, height, width, channels = map_NHWC.shape
        x = self._sequences(map_NHWC)
        low_rank, b, c = torch.einsum("lbkd,kdr->lbkr", x, self.select).split(self.sizes, dim=3)
        delta = torch.einsum("lbkr,krd->lbkd", low_rank, self.to_delta)
        delta = functional.softplus(delta + self.delta_bias.view(-1, channels))
        a = -self.log_rates.exp().view(self.directions, -1, channels)
        y = torch.addcmul(selective_scan(x, delta, a, b, c), x, self.skip.view(-1, channels))
        if self.directions == 1:
            return y.reshape(height, width, -1, channels).permute(2, 0, 1, 3)
        forwards, backwards = y.chunk(2, dim=2)
        by_rows, by_columns = (forwards + backwards.flip(0)).unbind(2)
        rows_HWNC = by_rows.reshape(height, width, -1, channels)
        columns_WHNC = by_columns.reshape(width, height, -1, channels)
        return (rows_HWNC + columns_WHNC.transpose(0, 1)).permute(2, 0, 1, 3)

    def _sequences(self, map_NHWC: Tensor) -> Tensor:
        """Steps × photos × directions × channels."""
        by_rows = map_NHWC.permute(1, 2, 0, 3).flatten(0, 1)
        if self.directions == 1:
            return by_rows.unsqueeze(2)
        forwards = torch.stack([by_rows, map_NHWC.permute(2, 1, 0, 3).flatten(0, 1)], dim=2)
        return torch.cat([forwards, forwards.flip(0)], dim=2)


def _linear_weights(directions: int, inputs: int, outputs: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(directions, inputs, outputs).uniform_(-1, 1) / math.sqrt(inputs))
