"""YOLOv8's C2f block with a choice of unit, under MMYOLO's parameter names."""

from collections.abc import Callable

from mmcv.cnn import ConvModule
from mmyolo.models.layers import CSPLayerWithTwoConv
from torch import nn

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
