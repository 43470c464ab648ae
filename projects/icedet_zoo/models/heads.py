"""YOLOv8's head with the cheaper branches of its successors."""

from typing import Any

from torch import nn

from icedet.models.heads import YOLOv8Head
from icedet_zoo.models.blocks import conv, depthwise
from icedet_zoo.registry import MODELS


@MODELS.register_module()
class GroupedBoxHead(YOLOv8Head):
    """YOLOv9's: after its first convolution, the box branch treats the four sides apart."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for branch in self.head_module.reg_preds:
            width = branch[0].out_channels
            branch[1] = conv(width, width, 3, groups=4)
            branch[2] = nn.Conv2d(width, 4 * self.reg_max, 1, groups=4)


@MODELS.register_module()
class SeparableClassHead(YOLOv8Head):
    """YOLOv10's and YOLO11's: the class branch's 3x3 convolutions are depthwise-separable."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for branch in self.head_module.cls_preds:
            for index, dense in enumerate(list(branch)[:-1]):
                branch[index] = nn.Sequential(
                    depthwise(dense.in_channels), conv(dense.in_channels, dense.out_channels)
                )
