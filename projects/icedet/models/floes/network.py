"""A light U-Net (Ronneberger et al., 2015) that adds its skips and never works at full size.

It has only convolutions, so a pixel's output depends on a bounded neighbourhood and not on
where a window begins. The price is that it cannot see across a floe wider than that.
By default it has no norm layers: Muon trains it without them, and faster.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from torch import Tensor, nn

from icedet.registry import MODELS


def conv_block(
    in_channels: int,
    out_channels: int,
    kernel: int,
    stride: int = 1,
    relu: bool = True,
    norm_cfg: dict[str, Any] | None = None,
) -> ConvModule:
    module = ConvModule(
        in_channels,
        out_channels,
        kernel,
        stride,
        padding=(kernel - 1) // 2,
        norm_cfg=norm_cfg,
        act_cfg=dict(type="ReLU") if relu else None,
    )
    nn.init.kaiming_normal_(module.conv.weight, nonlinearity="linear")
    return module


class Residual(nn.Module):
    def __init__(self, channels: int, norm_cfg: dict[str, Any] | None) -> None:
        super().__init__()
        self.branch = conv_block(channels, channels, 3, relu=False, norm_cfg=norm_cfg)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch(x) + x, inplace=True)


@MODELS.register_module()
class FloeEncoder(BaseModule):
    """Gives features at strides 2, 4, 8 and so on, from RGB between 0 and 1.

    Args:
        channels: The width of each level.
        blocks: Its number of residual blocks.
        norm_cfg: The norm after each convolution, if any.
        contrast: Take the band of :mod:`icedet.core.contrast` after the three colours.
    """

    def __init__(
        self,
        channels: Sequence[int],
        blocks: Sequence[int],
        norm_cfg: dict[str, Any] | None = None,
        contrast: bool = False,
    ) -> None:
        super().__init__()
        self.contrast = contrast
        self.levels = nn.ModuleList(
            nn.Sequential(
                conv_block(before, width, 3 if level else 4, stride=2, norm_cfg=norm_cfg),
                *(Residual(width, norm_cfg) for _ in range(count)),
            )
            for level, ((before, width), count) in enumerate(
                zip(pairwise([3 + contrast, *channels]), blocks, strict=True)
            )
        )

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        # Zero padding then stands for mid-grey, the tone that images are padded with.
        features = [(inputs - 0.45) * 6]
        for level in self.levels:
            features.append(level(features[-1]))
        return tuple(features[1:])


@MODELS.register_module()
class FloeDecoder(BaseModule):
    """Carries context from the coarsest level back to the finest, and returns all levels.

    Args:
        channels: The encoder's widths.
        blocks: The number of residual blocks on each level but the coarsest.
        norm_cfg: As in the encoder.
    """

    def __init__(
        self, channels: Sequence[int], blocks: Sequence[int], norm_cfg: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(
            conv_block(coarse, fine, 1, relu=False, norm_cfg=norm_cfg)
            for fine, coarse in pairwise(channels)
        )
        self.refine = nn.ModuleList(
            nn.Sequential(*(Residual(width, norm_cfg) for _ in range(count)))
            if count
            else nn.ReLU(inplace=True)
            for width, count in zip(channels[:-1], blocks, strict=True)
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = list(features)
        for level in reversed(range(len(self.narrow))):
            context = F.interpolate(self.narrow[level](outputs[level + 1]), scale_factor=2.0)
            outputs[level] = self.refine[level](outputs[level] + context)
        return tuple(outputs)
