"""YOLOv8's C2f block with a choice of unit, under MMYOLO's parameter names."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import Tensor, nn

NORM_CFG = dict(type="BN", momentum=0.03, eps=0.001)
ACT_CFG = dict(type="SiLU", inplace=True)


def conv_block(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    stride: int = 1,
    norm_cfg: dict = NORM_CFG,
    act_cfg: dict = ACT_CFG,
) -> ConvModule:
    """Return convolution, norm and activation, padded to keep the size at stride 1."""
    padding = kernel_size // 2
    return ConvModule(
        in_channels, out_channels, kernel_size, stride, padding, norm_cfg=norm_cfg, act_cfg=act_cfg
    )


def replace_units(block: CSPLayerWithTwoConv, unit: Callable[[nn.Module], nn.Module]) -> None:
    """Put ``unit(bottleneck)`` in the place of each bottleneck of a C2f block."""
    block.blocks = nn.ModuleList(unit(bottleneck) for bottleneck in block.blocks)


def run_on_upsampled(
    block: CSPLayerWithTwoConv, deep: Tensor, shallow: Tensor, upsample: nn.Module
) -> Tensor:
    """Return ``block([upsample(deep), shallow])``, convolving ``deep`` while it is still small.

    A 1x1 convolution commutes with nearest upsampling, and splits over joined channels.
    """
    first = block.main_conv
    of_deep, of_shallow = first.conv.weight.split([deep.shape[1], shallow.shape[1]], 1)
    x = F.conv2d(shallow, of_shallow, first.conv.bias).add_(upsample(F.conv2d(deep, of_deep)))
    parts = list(first.activate(first.norm(x) if first.with_norm else x).chunk(2, 1))
    for unit in block.blocks:
        parts.append(unit(parts[-1]))
    return block.final_conv(torch.cat(parts, 1))
