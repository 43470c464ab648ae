"""Simple rules that settle a box's size class from its measured size.

A size rule maps scores (..., C) and longest sides in source pixels (...) to scores. No output
exceeds the highest input score, so a head may drop candidates below its threshold first.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from icedet.core.sizes import SIZE_LIMITS_PX
from icedet.registry import MODELS


@MODELS.register_module()
class ThresholdSizeRule(nn.Module):
    """Give the highest score to the class that contains the size. Both limits count as medium."""

    def __init__(self, limits_px: Sequence[float] = SIZE_LIMITS_PX) -> None:
        super().__init__()
        if len(limits_px) != 2 or not 0 < limits_px[0] < limits_px[1]:
            raise ValueError(f"limits_px must be two rising positive sizes, not {limits_px}.")
        self.limits_px = tuple(limits_px)

    def below_limits(self, sides_px: Tensor) -> list[Tensor]:
        """Return the chance that each size is below the first limit, and below the second."""
        below = sides_px < self.limits_px[0], sides_px <= self.limits_px[1]
        return [mask.to(sides_px.dtype) for mask in below]

    def shares(self, sides_px: Tensor) -> Tensor:
        first, second = self.below_limits(sides_px)
        return torch.stack([first, second - first, 1 - second], -1)

    def forward(self, scores: Tensor, sides_px: Tensor) -> Tensor:
        return scores.amax(-1, keepdim=True) * self.shares(sides_px)


@MODELS.register_module()
class SoftSizeRule(ThresholdSizeRule):
    """Share the highest score among the classes, as if the size had log-normal error ``spread``."""

    def __init__(self, limits_px: Sequence[float] = SIZE_LIMITS_PX, spread: float = 0.1) -> None:
        super().__init__(limits_px)
        if spread <= 0:
            raise ValueError(f"spread must be positive, not {spread}.")
        self.spread = spread

    def below_limits(self, sides_px: Tensor) -> list[Tensor]:
        logs, width = sides_px.clamp(min=1e-6).log(), self.spread * math.sqrt(2)
        return [(1 + torch.erf((math.log(limit) - logs) / width)) / 2 for limit in self.limits_px]


@MODELS.register_module()
class ProductSizeRule(SoftSizeRule):
    """Multiply each class's own score by the soft rule's share, so the classifier keeps a say."""

    def forward(self, scores: Tensor, sides_px: Tensor) -> Tensor:
        return scores * self.shares(sides_px)
