"""FASFF, HCDFI-YOLOv8's extension of ASFF (Liu et al., 2019) to four pyramid levels.

The paper's equation 2 mixes all four levels, which costs 3 % more than the FLOPs it reports.
Three sources fit those better, so both are offered.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from icedet.models.layers.csp import conv_block
from icedet.registry import MODELS


def _enlarge(x: Tensor, levels: int) -> Tensor:
    return F.interpolate(x, scale_factor=2.0**levels) if levels > 0 else x


class _LevelFusion(nn.Module):
    """One output level: a mix of the aligned sources, with softmax weights at each pixel."""

    def __init__(self, channels: Sequence[int], target: int, sources: range, width: int) -> None:
        super().__init__()
        self.target, self.sources = target, sources
        self.deployed = False
        own = channels[target]
        self.align = nn.ModuleList(
            nn.Identity()
            if source == target
            else conv_block(channels[source], own, *((1, 1) if source > target else (3, 2)))
            for source in sources
        )
        self.embed = nn.ModuleList(conv_block(own, width) for _ in sources)
        self.weigh = nn.Conv2d(width * len(sources), len(sources), 1)
        self.out_conv = conv_block(own, own, 3)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Mix one map per source. Finer ones come already pooled to twice the target's size."""
        aligned, embedded = [], []
        for x, source, align, embed in zip(maps, self.sources, self.align, self.embed, strict=True):
            small, gap = align(x), source - self.target
            aligned.append(_enlarge(small, gap))
            if self.training or self.deployed:  # A 1x1 block commutes with nearest upsampling.
                embedded.append(_enlarge(embed(small), gap))
            else:
                embedded.append(embed(aligned[-1]))
        weights = self.weigh(torch.cat(embedded, 1)).softmax(1).split(1, 1)
        mixed = aligned[0] * weights[0]
        for x, weight in zip(aligned[1:], weights[1:], strict=True):
            mixed = mixed.addcmul_(x, weight) if self.training else mixed + x * weight
        return self.out_conv(mixed)

    def switch_to_deploy(self) -> None:
        self.deployed = True


@MODELS.register_module()
class FASFF(nn.Module):
    """Replace each pyramid level by a learnt mix of several levels.

    Args:
        in_channels: Channels of each level, finest first. Each level halves the one before.
        num_sources: How many neighbouring levels each output mixes; ``None`` is all. With four
            levels and three sources, P3 and P4 mix P3-P5, and P5 and P6 mix P4-P6.
        embed_channels: Channels per source from which the weights are predicted.
    """

    def __init__(
        self, in_channels: Sequence[int], num_sources: int | None = None, embed_channels: int = 16
    ) -> None:
        super().__init__()
        levels = len(in_channels)
        count = levels if num_sources is None else num_sources
        if not 2 <= count <= levels:
            raise ValueError(f"FASFF on {levels} levels mixes 2 to {levels} sources, not {count}.")
        starts = [min(max(target - count // 2, 0), levels - count) for target in range(levels)]
        self.sources = [range(start, start + count) for start in starts]
        self.levels = nn.ModuleList(
            _LevelFusion(in_channels, target, sources, embed_channels)
            for target, sources in enumerate(self.sources)
        )

    def forward(self, feats: Sequence[Tensor]) -> list[Tensor]:
        maps, outputs = list(feats), []
        for target, (fuse, sources) in enumerate(zip(self.levels, self.sources, strict=True)):
            for source in range(sources.start, target - 1):  # Later targets reuse these pools.
                maps[source] = F.max_pool2d(maps[source], 3, 2, 1)
            outputs.append(fuse(maps[sources.start : sources.stop]))
        return outputs
