"""YOLOv8's backbone with the P6 stage that MMYOLO lacks, and HCDFI-YOLOv8's CDH variant of it."""

from collections.abc import Sequence
from typing import Any

from mmyolo.models import backbones
from mmyolo.models.utils import make_divisible
from torch import nn

from icedet.models.layers.csp import replace_units
from icedet.models.layers.hetconv import HetBottleneck
from icedet.registry import MODELS


@MODELS.register_module()
class YOLOv8CSPDarknet(backbones.YOLOv8CSPDarknet):
    """MMYOLO's backbone, with ``arch="P6"``, that tells the detector what it outputs.

    Args:
        arch: ``"P5"`` ends at stride 32 and ``"P6"`` at stride 64.
        last_stage_out_channels: The cap on a stage's channels, before ``widen_factor``.
        out_indices: The stages to output, where stage i has stride ``2 ** (i + 1)``. By default
            all from stride 8.
        **kwargs: MMYOLO's, such as ``deepen_factor``, ``widen_factor`` and ``frozen_stages``.

    Attributes:
        out_channels: The channels of each output.
        strides: The stride of each output.
    """

    def __init__(
        self,
        arch: str = "P5",
        last_stage_out_channels: int = 1024,
        out_indices: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if arch not in ("P5", "P6"):
            raise ValueError(f'arch must be "P5" or "P6", not {arch!r}.')
        fifth = [min(768, last_stage_out_channels)] if arch == "P6" else []
        widths = [64, 128, 256, 512, *fifth, last_stage_out_channels]
        last = len(widths) - 1
        stages = [
            [widths[stage - 1], widths[stage], 6 if stage in (2, 3) else 3, True, stage == last]
            for stage in range(1, last + 1)
        ]
        self.arch_settings = {arch: stages}
        indices = tuple(out_indices or range(2, last + 1))
        super().__init__(arch, last_stage_out_channels, out_indices=indices, **kwargs)
        self.out_channels = [make_divisible(widths[index], self.widen_factor) for index in indices]
        self.strides = [2 ** (index + 1) for index in indices]


@MODELS.register_module()
class CDHCSPDarknet(YOLOv8CSPDarknet):
    """The same backbone with CDH in place of every C2f block."""

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        stage = super().build_stage_layer(stage_idx, setting)
        replace_units(stage[1], HetBottleneck)
        return stage
