"""SE-BN-Inception as a timm backbone: BN-Inception, with squeeze-and-excitation after each module."""

from typing import Any, NamedTuple

import torch
from timm.layers.conv_bn_act import ConvNormAct
from timm.layers.squeeze_excite import SEModule
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

default_cfgs = generate_default_cfgs({"se_bn_inception": {"classifier": "fc"}})


class Widths(NamedTuple):
    """The channels of an inception module's four paths. One without a 1×1 path halves the side of the map."""

    single: int
    three: tuple[int, int]
    double_three: tuple[int, int]
    pooled: int


MODULES = (
    Widths(64, (64, 64), (64, 96), 32),
    Widths(64, (64, 96), (64, 96), 64),
    Widths(0, (128, 160), (64, 96), 0),
    Widths(224, (64, 96), (96, 128), 128),
    Widths(192, (96, 128), (96, 128), 128),
    Widths(160, (128, 160), (128, 160), 128),
    Widths(96, (128, 192), (160, 192), 128),
    Widths(0, (128, 192), (192, 256), 0),
    Widths(352, (192, 320), (160, 224), 128),
    Widths(352, (192, 320), (192, 224), 128),
)


class SEInceptionModule(nn.Module):
    def __init__(self, inputs: int, widths: Widths, is_last: bool) -> None:
        super().__init__()
        stride = 1 if widths.single else 2
        (narrow, wide), (narrow_twice, wide_twice) = widths.three, widths.double_three
        pool = (nn.MaxPool2d if is_last or stride == 2 else nn.AvgPool2d)(3, stride, 1)
        paths = [
            *([ConvNormAct(inputs, widths.single, 1)] if widths.single else []),
            nn.Sequential(ConvNormAct(inputs, narrow, 1), ConvNormAct(narrow, wide, 3, stride)),
            nn.Sequential(
                ConvNormAct(inputs, narrow_twice, 1),
                ConvNormAct(narrow_twice, wide_twice, 3),
                ConvNormAct(wide_twice, wide_twice, 3, stride),
            ),
            nn.Sequential(pool, ConvNormAct(inputs, widths.pooled, 1)) if widths.pooled else pool,
        ]
        self.width = widths.single + wide + wide_twice + (widths.pooled or inputs)
        self.paths, self.se = nn.ModuleList(paths), SEModule(self.width, rd_channels=self.width // 16)

    def forward(self, map_NCHW: Tensor) -> Tensor:
        excited: Tensor = self.se(torch.cat([path(map_NCHW) for path in self.paths], dim=1))
        return excited


class SEBNInception(nn.Module):
    def __init__(self, num_classes: int = 1000, in_chans: int = 3) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            *(ConvNormAct(in_chans, 64, 7, 2), nn.MaxPool2d(3, 2, 1)),
            *(ConvNormAct(64, 64, 1), ConvNormAct(64, 192, 3), nn.MaxPool2d(3, 2, 1)),
        )
        self.blocks, width = nn.Sequential(), 192
        for widths in MODULES:
            self.blocks.append(module := SEInceptionModule(width, widths, widths is MODULES[-1]))
            width = module.width
        self.fc = nn.Linear(width, num_classes) if num_classes else nn.Identity()

    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        return {"stem": r"^stem", "blocks": r"^blocks\.(\d+)"}

    def forward_features(self, photos: Tensor) -> Tensor:
        map_NCHW: Tensor = self.blocks(self.stem(photos))
        return map_NCHW

    def forward(self, photos: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.forward_features(photos).mean((2, 3)))
        return logits


@register_model
def se_bn_inception(pretrained: bool = False, **options: Any) -> nn.Module:
    return build_model_with_cfg(SEBNInception, "se_bn_inception", pretrained, **options)
