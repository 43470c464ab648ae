"""Pieces that several of the zoo's networks are assembled from."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmdet.models.layers import CSPLayer
from mmengine.model import BaseModule
from mmyolo.models.layers import CSPLayerWithTwoConv, DarknetBottleneck
from mmyolo.models.necks import YOLOv8PAFPN
from torch import Tensor, nn
from torch.nn import functional as F

from icedet.models.layers.csp import ACT_CFG, NORM_CFG

SILU = ACT_CFG
RELU = dict(type="ReLU", inplace=True)
LEAKY = dict(type="LeakyReLU", negative_slope=0.1)


def conv(
    in_channels: int,
    out_channels: int,
    kernel: int = 1,
    stride: int = 1,
    groups: int = 1,
    act_cfg: dict | None = SILU,
) -> ConvModule:
    """Convolution, BatchNorm and activation, padded to keep the size at stride 1."""
    return ConvModule(
        in_channels,
        out_channels,
        kernel,
        stride,
        kernel // 2,
        groups=groups,
        norm_cfg=NORM_CFG,
        act_cfg=act_cfg,
    )


def depthwise(
    channels: int, kernel: int = 3, stride: int = 1, act_cfg: dict | None = SILU
) -> ConvModule:
    return conv(channels, channels, kernel, stride, channels, act_cfg)


def bottleneck(channels: int, expansion: float = 1.0) -> DarknetBottleneck:
    """Two 3x3 convolutions and a shortcut."""
    return DarknetBottleneck(channels, channels, expansion, (3, 3), (1, 1))


def c2f(
    in_channels: int, out_channels: int, units: Sequence[nn.Module], ratio: float = 0.5
) -> CSPLayerWithTwoConv:
    """YOLOv8's C2f around other units, each ``ratio * out_channels`` wide."""
    layer = CSPLayerWithTwoConv(in_channels, out_channels, ratio, len(units))
    layer.blocks = nn.ModuleList(units)
    return layer


def c3(channels: int, units: Sequence[nn.Module]) -> CSPLayer:
    """YOLOv5's C3 around other units, each ``channels / 2`` wide."""
    layer = CSPLayer(channels, channels, num_blocks=0, norm_cfg=NORM_CFG, act_cfg=SILU)
    layer.blocks = nn.Sequential(*units)
    return layer


def resized(feature: Tensor, like: Tensor, mode: str = "nearest") -> Tensor:
    """Bring a map to the size of another: down by averaging, up by ``mode``."""
    size = like.shape[2:]
    if feature.shape[2:] == size:
        return feature
    if feature.shape[2:].numel() > size.numel():
        return F.adaptive_avg_pool2d(feature, (size[0], size[1]))
    return F.interpolate(feature, size=size, mode=mode)


def joined(features: Sequence[Tensor], like: Tensor, mode: str = "nearest") -> Tensor:
    """Join the channels of maps of any size, at the size of ``like``."""
    return torch.cat([resized(feature, like, mode) for feature in features], 1)


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Multi-head attention among the positions of (B, C, H, W) maps; shaped like ``value``."""
    tokens = [x.flatten(2).unflatten(1, (heads, -1)).transpose(2, 3) for x in (query, key, value)]
    return F.scaled_dot_product_attention(*tokens).transpose(2, 3).reshape(value.shape)


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Network(BaseModule):
    """Starts its convolutions from torch's defaults, as the YOLO family does."""

    def init_weights(self) -> None:
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()


class StagedBackbone(Network):
    """Runs its stages in turn and returns the outputs of the last ``num_outs``."""

    def __init__(self, stages: Sequence[Sequence[nn.Module]], num_outs: int = 3) -> None:
        super().__init__()
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in stages)
        self.num_outs = num_outs

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outs = []
        for stage in self.stages:
            x = stage(x)
            outs.append(x)
        return tuple(outs[-self.num_outs :])


class NanoPAFPN(YOLOv8PAFPN):
    """YOLOv8n's neck, in real channel counts, for subclasses that replace its layers."""

    def __init__(self, in_channels: Sequence[int], out_channels: Sequence[int]) -> None:
        super().__init__(list(in_channels), list(out_channels), num_csp_blocks=1)
