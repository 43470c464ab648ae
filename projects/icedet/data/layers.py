"""An augmented picture as a plan, so that the CPU or the training device can draw its pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Tile(NamedTuple):
    """One source image placed in the picture.

    Attributes:
        image: Index into the data set.
        window: x1, y1, x2, y2 of the picture's pixels that it covers.
        to_source: (2, 3) affine map from a picture pixel's index to the fitted image's.
    """

    image: int
    window: tuple[int, int, int, int]
    to_source: np.ndarray


@dataclass
class Layer:
    """Up to four tiles and their objects. Mixup blends two layers.

    Attributes:
        tiles: They do not overlap.
        boxes: (N, 4) xyxy in the picture.
        labels: (N,) class indices.
        fit_scales: (N,) picture pixels per source pixel, not counting the random zoom.
        instance_map: (S, S) int32 with ``i + 1`` on object i and -1 on objects without a box.
        pasted: (S, S) bool, the pixels that are taken from the layer's mirror image.
        weight: The layer's share of the blend.
    """

    tiles: list[Tile]
    boxes: np.ndarray
    labels: np.ndarray
    fit_scales: np.ndarray
    instance_map: np.ndarray | None = None
    pasted: np.ndarray | None = None
    weight: float = 1.0
