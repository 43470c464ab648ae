"""The sea-ice paper's evidence fusion: class scores combined with each class's size curve.

Size dominates the result, so it hurts when the classifier is better than the box.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from icedet.core.errors import IcedetError
from icedet.core.sizes import SIZE_CLASSES, SIZE_LIMITS_PX, longest_sides, size_labels
from icedet.registry import MODELS

# As printed. The chi-square curves lack their 1 / scale, and only so cross near 32 and 128 px.
PAPER_CURVES = (
    dict(kind="normal", mean=21.42, std=7.32, gain=1.0),
    dict(kind="chi2", dof=11.43, scale=6.78, gain=0.64),
    dict(kind="chi2", dof=69.06, scale=2.43, gain=1.06),
)


def log_density(curve: dict[str, Any], sides_px: Tensor) -> Tensor:
    """Return the log of ``gain * normal(l; mean, std)`` or of ``gain * chi2(l / scale; dof)``.

    The densities themselves overflow float32 from 34 px.
    """
    gain = math.log(curve.get("gain", 1))
    if curve["kind"] == "normal":
        constant = gain - math.log(curve["std"] * math.sqrt(2 * math.pi))
        return constant - ((sides_px - curve["mean"]) / curve["std"]) ** 2 / 2
    if curve["kind"] == "chi2":
        half, x = curve["dof"] / 2, sides_px / curve["scale"]
        return gain - half * math.log(2) - math.lgamma(half) + (half - 1) * x.log() - x / 2
    raise ValueError(f'A size curve is "normal" or "chi2", not {curve["kind"]!r}.')


@MODELS.register_module()
class EvidenceFusion(nn.Module):
    """The paper's Algorithm 1, as a size rule.

    The paper's fused masses sum to 1 even on background, so they are scaled by the highest score.

    Args:
        curves: One per class, as in :func:`log_density`. The default describes 256 px NWPU tiles.
        max_side_px: Longer sides count as this long. Uncapped, the medium curve's slower tail
            overtakes the large one at 345 px.
    """

    def __init__(
        self, curves: Sequence[dict[str, Any]] = PAPER_CURVES, max_side_px: float = 256.0
    ) -> None:
        super().__init__()
        self.curves, self.max_side_px = [dict(curve) for curve in curves], max_side_px
        self.size_evidence(torch.ones(1))  # A wrong curve fails now, not after the first epoch.

    def size_evidence(self, sides_px: Tensor) -> Tensor:
        """Return (..., C): each curve's share of their sum at each size."""
        sides_px = sides_px.clamp(1e-6, self.max_side_px)
        return torch.stack([log_density(curve, sides_px) for curve in self.curves], -1).softmax(-1)

    def forward(self, scores: Tensor, sides_px: Tensor) -> Tensor:
        dtype = torch.promote_types(scores.dtype, torch.float32)
        a, b = self.size_evidence(sides_px.to(dtype)), scores.to(dtype)
        mass = (
            a * a * b
            + a * a * (1 - b) / (a + (1 - b)).clamp(min=1e-12)
            + a * b * b * (1 - a) / (b + (1 - a)).clamp(min=1e-12)
        )
        return b.amax(-1, keepdim=True) * mass / mass.sum(-1, keepdim=True)


def fit_evidence_fusion(
    boxes: np.ndarray, limits_px: tuple[float, float] = SIZE_LIMITS_PX
) -> dict[str, Any]:
    """Fit the paper's three kinds of curve to labelled boxes, by maximum likelihood.

    The gains make neighbouring curves cross at the class limits, as the paper's nearly do.

    Args:
        boxes: (N, 4) xyxy in source pixels, from the training split.
        limits_px: The limits between small, medium and large.

    Returns:
        A config for ``model.size_rule``.
    """
    from scipy import stats

    sides, labels = longest_sides(boxes).astype(float), size_labels(boxes, limits_px)
    curves: list[dict[str, Any]] = []
    for label, name in enumerate(SIZE_CLASSES):
        own = sides[labels == label]
        if len(np.unique(own)) < 3:
            raise IcedetError(
                f"The labels have fewer than 3 different sizes of {name} floe, too few to fit a "
                "curve. Keep the default curves, or use icedet.SoftSizeRule."
            )
        if not curves:
            mean, std = stats.norm.fit(own)
            curves.append(dict(kind="normal", mean=float(mean), std=float(std), gain=1.0))
            continue
        shape, _, scale = stats.gamma.fit(own, floc=0)  # A scaled chi-square is a gamma.
        curve = dict(kind="chi2", dof=float(2 * shape), scale=float(scale / 2))
        limit = torch.tensor(limits_px[label - 1], dtype=torch.float64)
        gain = (log_density(curves[-1], limit) - log_density(curve, limit)).exp()
        curves.append(dict(curve, gain=gain.item()))

    # Stop where the large curve leads the medium one by most, so that it never falls behind.
    beyond = torch.linspace(limits_px[1], 2 * limits_px[1], 129, dtype=torch.float64)
    lead = log_density(curves[2], beyond) - log_density(curves[1], beyond)
    return dict(
        type="icedet.EvidenceFusion", curves=curves, max_side_px=beyond[lead.argmax()].item()
    )
