"""Gold-YOLO-N's neck (Wang et al., "Gold-YOLO: Efficient Object Detector via Gather-and-Distribute
Mechanism", NeurIPS 2023). The backbone and head are YOLOv6-N's."""

from collections.abc import Sequence

from mmcv.cnn.bricks import DropPath
from mmyolo.models.layers import RepStageBlock
from torch import Tensor, nn
from torch.nn import functional as F

from icedet_zoo.models.blocks import RELU, Network, Residual, attend, conv, joined, resized
from icedet_zoo.registry import MODELS


class _Injection(nn.Module):
    """Gates a level by the gathered features, adds them, and refines the sum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local, self.gate, self.shift = (
            conv(channels, channels, act_cfg=None) for _ in range(3)
        )
        self.refine = RepStageBlock(channels, channels, num_blocks=4)

    def forward(self, local: Tensor, gathered: Tensor) -> Tensor:
        gate = resized(F.hardsigmoid(self.gate(gathered)), local, "bilinear")
        shift = resized(self.shift(gathered), local, "bilinear")
        return self.refine(self.local(local) * gate + shift)


class _AdjacentFusion(nn.Module):
    """Merges a level of ``2 * channels`` with its two neighbours of ``channels``."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = conv(2 * channels, channels, act_cfg=RELU)
        self.fuse = conv(3 * channels, channels, act_cfg=RELU)

    def forward(self, finer: Tensor, level: Tensor, coarser: Tensor) -> Tensor:
        return self.fuse(joined([finer, self.reduce(level), coarser], level, "bilinear"))


class _Attention(nn.Module):
    """Four heads of 8 key and 16 value channels. It starts with an output of zero."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.qkv = conv(channels, 128, act_cfg=None)
        self.project = conv(64, channels, act_cfg=None)
        nn.init.zeros_(self.project.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).split([32, 32, 64], 1)
        return self.project(F.relu6(attend(query, key, value, heads=4)))


def _transformer_block(channels: int, drop_path: float) -> nn.Module:
    feed_forward = [
        conv(channels, channels, act_cfg=None),
        nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
        nn.ReLU6(),
        conv(channels, channels, act_cfg=None),
    ]
    return nn.Sequential(
        Residual(_Attention(channels), DropPath(drop_path)),
        Residual(*feed_forward, DropPath(drop_path)),
    )


@MODELS.register_module()
class GatherDistributeNeck(Network):
    """Takes strides 4 to 32 (32 to 256 channels); gives strides 8 to 32 (32 to 128 channels)."""

    def __init__(self) -> None:
        super().__init__()
        self.gather_low = nn.Sequential(
            conv(480, 96), RepStageBlock(96, 96, num_blocks=3), conv(96, 64 + 32)
        )
        self.gather_high = nn.Sequential(
            _transformer_block(352, 0.0), _transformer_block(352, 0.1), nn.Conv2d(352, 64 + 128, 1)
        )
        self.reduce_b5, self.reduce_p4 = conv(256, 64, act_cfg=RELU), conv(64, 32, act_cfg=RELU)
        self.fuse_p4, self.fuse_p3 = _AdjacentFusion(64), _AdjacentFusion(32)
        self.inject_p4, self.inject_p3 = _Injection(64), _Injection(32)
        self.inject_n4, self.inject_n5 = _Injection(64), _Injection(128)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        b2, b3, b4, b5 = inputs
        for_p4, for_p3 = self.gather_low(joined(inputs, b4, "bilinear")).split([64, 32], 1)
        thin_b5 = self.reduce_b5(b5)
        p4 = self.inject_p4(self.fuse_p4(b3, b4, thin_b5), for_p4)
        thin_p4 = self.reduce_p4(p4)
        p3 = self.inject_p3(self.fuse_p3(b2, b3, thin_p4), for_p3)

        stride_64 = b5[..., ::2, ::2]
        for_n4, for_n5 = self.gather_high(joined([p3, p4, b5], stride_64)).split([64, 128], 1)
        n4 = self.inject_n4(joined([p3, thin_p4], p4), for_n4)
        return p3, n4, self.inject_n5(joined([n4, thin_b5], b5), for_n5)
