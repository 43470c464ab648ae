"""The "improved YOLOv5" that the sea-ice paper compares with (its reference 39).

That reference could not be identified for certain. This is our reading of it: squeeze-and-
excitation after the last stage, a cross-stage-partial form of SPPF, and FReLU in place of SiLU.
"""

from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.layers import SELayer
from mmyolo.models.backbones import YOLOv5CSPDarknet
from mmyolo.models.layers import SPPFCSPBlock
from mmyolo.models.necks import YOLOv5PAFPN
from mmyolo.models.utils import make_divisible
from torch import Tensor, nn

from icedet_zoo.models.blocks import depthwise
from icedet_zoo.registry import MODELS


class FReLU(nn.Module):
    """max(x, T(x)), T being a depthwise 3x3 (Ma et al., "Funnel Activation", ECCV 2020)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.funnel = depthwise(channels, act_cfg=None)

    def forward(self, x: Tensor) -> Tensor:
        return torch.maximum(x, self.funnel(x))


def _use_frelu(network: nn.Module) -> None:
    for module in list(network.modules()):
        if isinstance(module, ConvModule) and module.with_norm and module.with_activation:
            module.activate = FReLU(module.out_channels)


@MODELS.register_module()
class ImprovedCSPDarknet(YOLOv5CSPDarknet):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _use_frelu(self)

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        *plain, use_spp = setting
        stage = super().build_stage_layer(stage_idx, [*plain, False])
        if use_spp:
            channels = make_divisible(setting[1], self.widen_factor)
            stage += [SELayer(channels), SPPFCSPBlock(channels, channels)]
        return stage


@MODELS.register_module()
class ImprovedPAFPN(YOLOv5PAFPN):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _use_frelu(self)
