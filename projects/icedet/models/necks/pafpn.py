"""YOLOv8's neck on any number of levels, with both papers' changes as options."""

from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.models import necks
from torch import Tensor, nn

from icedet.models.layers.csp import conv_block, replace_units, run_on_upsampled
from icedet.models.layers.dff import DFFBottleneck
from icedet.registry import MODELS


@MODELS.register_module()
class YOLOv8PAFPN(necks.YOLOv8PAFPN):
    """A top-down pass, then a bottom-up pass. Each step joins two maps and runs a C2f block.

    Steps are numbered from 1 in the order in which they run: four on three levels, six on four.

    Args:
        in_channels: The backbone's real channels, finest level first. Unlike in MMYOLO, no
            ``widen_factor`` applies.
        out_channels: By default the same. A level that differs first gets a 1x1 block.
        dff_positions: The steps whose block is C2f_DFF.
        join: A module that is built with ``deep_channels`` for each step and reweights
            ``(deep, shallow)`` before they are concatenated, such as ``icedet.AttentionJoin``.
        **kwargs: MMYOLO's, such as ``deepen_factor``.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: Sequence[int] | None = None,
        dff_positions: Sequence[int] = (),
        join: dict | None = None,
        **kwargs: Any,
    ) -> None:
        self.backbone_channels = list(in_channels)
        channels = list(out_channels or in_channels)
        if len(channels) != len(in_channels):
            raise ValueError(f"out_channels needs {len(in_channels)} entries, one for each level.")
        super().__init__(channels, channels, widen_factor=1.0, **kwargs)
        blocks = [*self.top_down_layers, *self.bottom_up_layers]
        for position in sorted(set(dff_positions)):
            if not 1 <= position <= len(blocks):
                raise ValueError(f"This neck has positions 1 to {len(blocks)}, not {position}.")
            replace_units(blocks[position - 1], DFFBottleneck)
        deep_channels = [*channels[:0:-1], *channels[:-1]] if join else []
        self.joins = nn.ModuleList(
            MODELS.build(join, default_args=dict(deep_channels=count)) for count in deep_channels
        )

    def build_reduce_layer(self, idx: int) -> nn.Module:
        given, wanted = self.backbone_channels[idx], self.out_channels[idx]
        if given == wanted:
            return nn.Identity()
        return conv_block(given, wanted, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)

    def _join(self, step: int, deep: Tensor, shallow: Tensor) -> tuple[Tensor, Tensor]:
        return self.joins[step](deep, shallow) if self.joins else (deep, shallow)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = [reduce(x) for reduce, x in zip(self.reduce_layers, inputs, strict=True)]
        top = len(maps) - 1
        for step, block in enumerate(self.top_down_layers):
            level = top - step - 1
            deep, shallow = self._join(step, maps[level + 1], maps[level])
            upsample = self.upsample_layers[step]
            if self.training:
                maps[level] = run_on_upsampled(block, deep, shallow, upsample)
            else:
                maps[level] = block(torch.cat([upsample(deep), shallow], 1))
        for level, block in enumerate(self.bottom_up_layers):
            deep = self.downsample_layers[level](maps[level])
            maps[level + 1] = block(torch.cat(self._join(top + level, deep, maps[level + 1]), 1))
        return tuple(maps)
