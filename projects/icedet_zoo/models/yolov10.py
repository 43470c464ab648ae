"""YOLOv10-N (Wang et al., "YOLOv10: Real-Time End-to-End Object Detection", NeurIPS 2024)."""

import torch
from mmcv.cnn import fuse_conv_bn
from mmyolo.models.layers import CSPLayerWithTwoConv, SPPFBottleneck
from torch import Tensor, nn
from torch.nn import functional as F

from icedet_zoo.models.blocks import (
    NanoPAFPN,
    Residual,
    StagedBackbone,
    attend,
    c2f,
    conv,
    depthwise,
)
from icedet_zoo.registry import MODELS


class _SelfAttention(nn.Module):
    """Heads of 64 value and 32 key channels; a depthwise 3x3 of the values encodes position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = channels // 64
        self.widths = [channels // 2, channels // 2, channels]
        self.qkv = conv(channels, 2 * channels, act_cfg=None)
        self.position = depthwise(channels, act_cfg=None)
        self.project = conv(channels, channels, act_cfg=None)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).split(self.widths, 1)
        return self.project(attend(query, key, value, self.heads) + self.position(value))


class PartialSelfAttention(nn.Module):
    """Passes half the channels through one transformer block."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.mix_in, self.mix_out = conv(channels, channels), conv(channels, channels)
        self.block = nn.Sequential(
            Residual(_SelfAttention(half)),
            Residual(conv(half, channels), conv(channels, half, act_cfg=None)),
        )

    def forward(self, x: Tensor) -> Tensor:
        kept, attended = self.mix_in(x).chunk(2, 1)
        return self.mix_out(torch.cat([kept, self.block(attended)], 1))


class LargeKernel(nn.Module):
    """A depthwise 7x7 that is trained beside a 3x3, which it absorbs when deployed."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(depthwise(channels, k, act_cfg=None) for k in (7, 3))

    def forward(self, x: Tensor) -> Tensor:
        outputs = [branch(x) for branch in self.branches]
        return F.silu(sum(outputs[1:], outputs[0]))

    @torch.no_grad()
    def switch_to_deploy(self) -> None:
        if len(self.branches) == 2:
            large, small = (fuse_conv_bn(branch).conv for branch in self.branches)
            large.weight += F.pad(small.weight, [2] * 4)
            large.bias += small.bias
            self.branches = nn.ModuleList([large])


def _decoupled_downsample(in_channels: int, out_channels: int) -> nn.Module:
    """Change the width with a 1x1, then the resolution with a depthwise 3x3."""
    return nn.Sequential(
        conv(in_channels, out_channels), depthwise(out_channels, stride=2, act_cfg=None)
    )


def _compact_inverted_block(channels: int) -> nn.Module:
    return Residual(
        depthwise(channels),
        conv(channels, 2 * channels),
        LargeKernel(2 * channels),
        conv(2 * channels, channels),
        depthwise(channels),
    )


@MODELS.register_module()
class YOLOv10Backbone(StagedBackbone):
    def __init__(self) -> None:
        last = [CSPLayerWithTwoConv(256, 256), SPPFBottleneck(256, 256), PartialSelfAttention(256)]
        stages = [
            [conv(3, 16, 3, 2), conv(16, 32, 3, 2), CSPLayerWithTwoConv(32, 32)],
            [conv(32, 64, 3, 2), CSPLayerWithTwoConv(64, 64, num_blocks=2)],
            [_decoupled_downsample(64, 128), CSPLayerWithTwoConv(128, 128, num_blocks=2)],
            [_decoupled_downsample(128, 256), *last],
        ]
        super().__init__(stages)


@MODELS.register_module()
class YOLOv10Neck(NanoPAFPN):
    """YOLOv8n's neck but for the last step down."""

    def __init__(self) -> None:
        super().__init__((64, 128, 256), (64, 128, 256))

    def build_downsample_layer(self, idx: int) -> nn.Module:
        return _decoupled_downsample(128, 128) if idx == 1 else super().build_downsample_layer(idx)

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        if idx == 1:
            return c2f(384, 256, [_compact_inverted_block(128)])
        return super().build_bottom_up_layer(idx)
