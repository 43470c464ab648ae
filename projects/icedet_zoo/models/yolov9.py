"""YOLOv9-T (Wang, Yeh and Liao, "YOLOv9: Learning What You Want to Learn Using Programmable
Gradient Information", ECCV 2024): GELAN blocks, and an auxiliary branch for training."""

from collections.abc import Sequence

from mmyolo.models.layers import RepVGGBlock, SPPFBottleneck
from torch import Tensor, nn

from icedet_zoo.models.blocks import (
    SILU,
    NanoPAFPN,
    Network,
    Residual,
    StagedBackbone,
    c2f,
    c3,
    conv,
    joined,
)
from icedet_zoo.registry import MODELS

WIDTHS = (64, 96, 128)


def _gelan(in_channels: int, out_channels: int) -> nn.Module:
    """An ELAN of two units, each a CSP block of three re-parameterisable bottlenecks and a 3x3."""
    width, inner = out_channels // 2, out_channels // 4

    def bottleneck() -> nn.Module:
        first = RepVGGBlock(inner, inner, act_cfg=SILU, use_bn_first=False)
        return Residual(first, conv(inner, inner, 3))

    def unit() -> nn.Module:
        return nn.Sequential(c3(width, [bottleneck() for _ in range(3)]), conv(width, width, 3))

    return c2f(in_channels, out_channels, [unit(), unit()])


def _downsample(in_channels: int, out_channels: int) -> nn.Module:
    return nn.Sequential(nn.AvgPool2d(2, stride=1), conv(in_channels, out_channels, 3, 2))


@MODELS.register_module()
class GELANBackbone(StagedBackbone):
    def __init__(self) -> None:
        elan = c2f(32, 32, [conv(16, 16, 3), conv(16, 16, 3)])
        stages = [[conv(3, 16, 3, 2), conv(16, 32, 3, 2), elan]]
        for narrow, wide in zip((32, *WIDTHS[:-1]), WIDTHS, strict=True):
            stages.append([_downsample(narrow, wide), _gelan(wide, wide)])
        super().__init__(stages)


@MODELS.register_module()
class GELANNeck(NanoPAFPN):
    """The pyramid pooling is here, not in the backbone, as the auxiliary branch has its own."""

    def __init__(self) -> None:
        super().__init__(WIDTHS, WIDTHS)

    def build_reduce_layer(self, idx: int) -> nn.Module:
        return SPPFBottleneck(WIDTHS[idx], WIDTHS[idx]) if idx == 2 else nn.Identity()

    def build_top_down_layer(self, idx: int) -> nn.Module:
        return _gelan(WIDTHS[idx] + WIDTHS[idx - 1], WIDTHS[idx - 1])

    def build_downsample_layer(self, idx: int) -> nn.Module:
        return _downsample(WIDTHS[idx], WIDTHS[idx + 1] // 2)

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        return _gelan(WIDTHS[idx + 1] // 2 + WIDTHS[idx + 1], WIDTHS[idx + 1])


@MODELS.register_module()
class GELANAuxiliaryNeck(Network):
    """The top-down path through which the auxiliary head's gradient reaches every level."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = SPPFBottleneck(WIDTHS[2], WIDTHS[2])
        self.to_p4 = _gelan(WIDTHS[2] + WIDTHS[1], WIDTHS[1])
        self.to_p3 = _gelan(WIDTHS[1] + WIDTHS[0], WIDTHS[0])

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        b3, b4, b5 = inputs
        p5 = self.pool(b5)
        p4 = self.to_p4(joined([p5, b4], like=b4))
        return self.to_p3(joined([p4, b3], like=b3)), p4, p5
