"""YOLO11n (Ultralytics, 2024; it has no paper): C3k2 blocks and YOLOv10's partial attention."""

from mmyolo.models.layers import SPPFBottleneck
from torch import nn

from icedet_zoo.models.blocks import NanoPAFPN, StagedBackbone, bottleneck, c2f, c3, conv
from icedet_zoo.models.yolov10 import PartialSelfAttention
from icedet_zoo.registry import MODELS


def _c3k2(in_channels: int, out_channels: int, nested: bool, ratio: float = 0.5) -> nn.Module:
    """A C2f whose unit is a narrowed bottleneck or, if ``nested``, a C3 of two bottlenecks."""
    width = int(out_channels * ratio)
    if nested:
        unit = c3(width, [bottleneck(width // 2), bottleneck(width // 2)])
    else:
        unit = bottleneck(width, expansion=0.5)
    return c2f(in_channels, out_channels, [unit], ratio)


@MODELS.register_module()
class YOLO11Backbone(StagedBackbone):
    def __init__(self) -> None:
        context = [SPPFBottleneck(256, 256), PartialSelfAttention(256)]
        stages = [
            [conv(3, 16, 3, 2), conv(16, 32, 3, 2), _c3k2(32, 64, nested=False, ratio=0.25)],
            [conv(64, 64, 3, 2), _c3k2(64, 128, nested=False, ratio=0.25)],
            [conv(128, 128, 3, 2), _c3k2(128, 128, nested=True)],
            [conv(128, 256, 3, 2), _c3k2(256, 256, nested=True), *context],
        ]
        super().__init__(stages)


@MODELS.register_module()
class YOLO11Neck(NanoPAFPN):
    def __init__(self) -> None:
        super().__init__((128, 128, 256), (64, 128, 256))

    def build_top_down_layer(self, idx: int) -> nn.Module:
        joined = self.out_channels[idx] + self.in_channels[idx - 1]
        return _c3k2(joined, self.out_channels[idx - 1], nested=False)

    def build_downsample_layer(self, idx: int) -> nn.Module:
        return conv(self.out_channels[idx], self.out_channels[idx], 3, 2)

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        fine, coarse = self.out_channels[idx : idx + 2]
        return _c3k2(fine + coarse, coarse, nested=idx == 1)
