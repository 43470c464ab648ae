"""ASF-YOLO's neck at n scale (Kang et al., "ASF-YOLO: A Novel YOLO Model with Attentional Scale
Sequence Fusion for Cell Instance Segmentation", Image and Vision Computing, 2024)."""

from collections.abc import Sequence

import torch
from mmdet.models.layers import CSPLayer
from torch import Tensor, nn
from torch.nn import functional as F

from icedet.models.layers.csp import NORM_CFG
from icedet_zoo.models.blocks import LEAKY, RELU, SILU, Network, conv, joined, resized
from icedet_zoo.registry import MODELS


def _c3(in_channels: int, out_channels: int) -> nn.Module:
    return CSPLayer(in_channels, out_channels, add_identity=False, norm_cfg=NORM_CFG, act_cfg=SILU)


class _TripleFeatureEncoder(nn.Module):
    """Joins a level with the finer one, max- and mean-pooled, and with the coarser one."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.widen = conv(channels // 2, channels)
        self.fuse = _c3(3 * channels, channels)

    def forward(self, finer: Tensor, level: Tensor, coarser: Tensor) -> Tensor:
        finer = self.widen(finer)
        pooled = F.max_pool2d(finer, 2) + F.avg_pool2d(finer, 2)
        return self.fuse(joined([pooled, level, coarser], level))


class _ScaleSequenceFusion(nn.Module):
    """Stacks three levels at the finest size and keeps the strongest response across them.

    The paper's 1x1x1 convolution and 3D BatchNorm equal their 2D forms on a batch of the levels.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow_b4, self.narrow_b5 = conv(2 * channels, channels), conv(4 * channels, channels)
        self.mix = conv(channels, channels, act_cfg=LEAKY)

    def forward(self, b3: Tensor, b4: Tensor, b5: Tensor) -> Tensor:
        levels = [b3, resized(self.narrow_b4(b4), b3), resized(self.narrow_b5(b5), b3)]
        return self.mix(torch.cat(levels)).unflatten(0, (3, -1)).amax(0)


class _ChannelPositionAttention(nn.Module):
    """Weighs the detail's channels, adds the scale sequence, then weighs rows and columns."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = nn.Conv1d(1, 1, 3, padding=1, bias=False)
        self.squeeze = conv(channels, channels // 16, act_cfg=RELU)
        self.row, self.column = (
            nn.Conv2d(channels // 16, channels, 1, bias=False) for _ in range(2)
        )

    def forward(self, detail: Tensor, sequence: Tensor) -> Tensor:
        weights = self.channel(detail.mean((2, 3))[:, None]).sigmoid()
        x = detail * weights[:, 0, :, None, None] + sequence
        profiles = self.squeeze(torch.cat([x.mean(3), x.mean(2)], 2)[..., None])
        rows, columns = profiles.split(list(x.shape[2:]), 2)
        return x * self.row(rows).sigmoid() * self.column(columns).sigmoid().transpose(2, 3)


@MODELS.register_module()
class ASFNeck(Network):
    """Takes strides 4 to 32 (32 to 256 channels); gives strides 8 to 32 (64 to 256 channels)."""

    def __init__(self) -> None:
        super().__init__()
        self.reduce_b5, self.reduce_p4 = conv(256, 128), conv(128, 64)
        self.to_p4, self.to_p3 = _TripleFeatureEncoder(128), _TripleFeatureEncoder(64)
        self.down_p3, self.down_n4 = conv(64, 64, 3, 2), conv(128, 128, 3, 2)
        self.to_n4, self.to_n5 = _c3(128, 128), _c3(256, 256)
        self.sequence = _ScaleSequenceFusion(64)
        self.attention = _ChannelPositionAttention(64)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        b2, b3, b4, b5 = inputs
        p5 = self.reduce_b5(b5)
        p4 = self.reduce_p4(self.to_p4(b3, b4, p5))
        p3 = self.to_p3(b2, b3, p4)
        n4 = self.to_n4(torch.cat([self.down_p3(p3), p4], 1))
        n5 = self.to_n5(torch.cat([self.down_n4(n4), p5], 1))
        return self.attention(p3, self.sequence(b3, b4, b5)), n4, n5
