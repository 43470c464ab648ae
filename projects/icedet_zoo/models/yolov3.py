"""YOLOv3-tiny (Redmon and Farhadi, "YOLOv3: An Incremental Improvement", 2018).

Its finest stride is 16, so two small objects whose centres share a cell compete for one output.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from icedet_zoo.models.blocks import LEAKY, Network, StagedBackbone, conv, joined
from icedet_zoo.registry import MODELS


@MODELS.register_module()
class TinyDarknet(StagedBackbone):
    """Gives 256 channels at stride 16 and 1024 at stride 32."""

    def __init__(self) -> None:
        stages: list[list[nn.Module]] = [[conv(3, 16, 3, act_cfg=LEAKY)]]
        for width in (16, 32, 64, 128, 256):
            stages.append([nn.MaxPool2d(2), conv(width, 2 * width, 3, act_cfg=LEAKY)])
        stages[-1] += [
            nn.ZeroPad2d((0, 1, 0, 1)),
            nn.MaxPool2d(2, stride=1),
            conv(512, 1024, 3, act_cfg=LEAKY),
        ]
        super().__init__(stages, num_outs=2)


@MODELS.register_module()
class TinyYOLOv3Neck(Network):
    """Gives 256 channels at stride 32, then 384 at stride 16: ``YOLOV3Head`` wants coarse first."""

    def __init__(self) -> None:
        super().__init__()
        self.reduce = conv(1024, 256, act_cfg=LEAKY)
        self.route = conv(256, 128, act_cfg=LEAKY)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        fine, coarse = inputs[0], self.reduce(inputs[1])
        return coarse, joined([self.route(coarse), fine], like=fine)
