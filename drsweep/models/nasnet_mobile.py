"""NASNetMobile, which is NASNet-A (4 @ 1056), as a timm backbone, made of the large one's cells."""

from typing import Any

from timm.layers.conv_bn_act import ConvNormAct
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from timm.models.nasnet import CellStem0, CellStem1, FirstCell, NormalCell, ReductionCell0
from torch import Tensor, nn

STEM, CELLS_IN_A_STAGE = 32, 4
WIDTHS = (44, 88, 176)
"""The width of one branch in each stage. A normal cell joins six branches, and a reduction cell four."""

default_cfgs = generate_default_cfgs(
    {"nasnet_mobile": {"mean": (0.5,) * 3, "std": (0.5,) * 3, "classifier": "fc"}}
)


class NASNetMobile(nn.Module):
    def __init__(self, num_classes: int = 1000, in_chans: int = 3) -> None:
        super().__init__()
        self.conv0 = ConvNormAct(
            in_chans, STEM, 3, stride=2, padding=0, apply_act=False, norm_kwargs={"eps": 1e-3}
        )
        self.stem0, self.stem1 = (
            CellStem0(STEM, WIDTHS[0] // 4, "same"),
            CellStem1(STEM, WIDTHS[0] // 2, "same"),
        )
        self.cells = nn.ModuleList()
        before, last = WIDTHS[0], 2 * WIDTHS[0]  # each cell reads the outputs of the two before it
        for stage, width in enumerate(WIDTHS):
            if stage:
                self.cells.append(ReductionCell0(before, width, last, width, "same"))
                before, last = last, 4 * width
            for index in range(CELLS_IN_A_STAGE):
                cell, left = (NormalCell, width) if index else (FirstCell, width // 2)
                self.cells.append(cell(before, left, last, width, "same"))
                before, last = last, 6 * width
        self.fc = nn.Linear(last, num_classes) if num_classes else nn.Identity()

    def group_matcher(self, coarse: bool = False) -> dict[str, str]:
        return {"stem": r"^conv0|^stem", "blocks": r"^cells\.(\d+)"}

    def forward_features(self, photos: Tensor) -> Tensor:
        first = self.conv0(photos)
        before = self.stem0(first)
        last: Tensor = self.stem1(first, before)
        for cell in self.cells:
            before, last = last, cell(last, before)
        return last.relu()

    def forward(self, photos: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.forward_features(photos).mean((2, 3)))
        return logits


@register_model
def nasnet_mobile(pretrained: bool = False, **options: Any) -> nn.Module:
    return build_model_with_cfg(NASNetMobile, "nasnet_mobile", pretrained, **options)
