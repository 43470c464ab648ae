"""Predictors whose answers are known exactly, and pictures for them.

Ice is bright in red. Green is dark along the contact between touching floes.
"""

from pathlib import Path

import cv2
import numpy as np

from icedet.core.detections import Detections
from icedet.core.sizes import SIZE_CLASSES, SIZE_LIMITS_PX, size_labels
from icedet.core.spec import ModelSpec

WATER, ICE = 30, 220


class MapPredictor:
    spec = ModelSpec(SIZE_CLASSES, 256, 16, SIZE_LIMITS_PX, native_scale=True)
    path = Path(__file__)
    gives_maps = True

    def __init__(self, score_thr=0.25):
        self.score_thr, self.shapes = score_thr, []

    def maps(self, images, tone=None):
        for rgb in images:
            self.shapes.append(rgb.shape[:2])
            ice, core = rgb[..., 0] > 125, rgb[..., 1] > 125
            yield np.stack([ice, core, ice * 0.8]).astype(np.float32)


class BoxPredictor(MapPredictor):
    """Sees every bright patch at least 4 px long."""

    gives_maps = False

    def __init__(self, spec=None):
        super().__init__()
        self.spec = spec or ModelSpec(SIZE_CLASSES, 256, 32, SIZE_LIMITS_PX)

    def detect(self, images, resize=True):
        for rgb in images:
            self.shapes.append(rgb.shape[:2])
            stats = cv2.connectedComponentsWithStats((rgb[..., 1] > 125).view(np.uint8))[2][1:]
            stats = stats[stats[:, 2:4].max(axis=1) >= 4]
            boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
            labels = size_labels(boxes) if self.spec.size_limits_px else np.zeros(len(boxes))
            yield Detections(boxes, np.full(len(boxes), 0.8), labels, self.spec.classes)


def water(width, height):
    return np.full((height, width, 3), WATER, np.uint8)


def discs(width, height, circles):
    """Draw (x, y, radius) discs, each on the pixels whose centres it holds."""
    rgb = water(width, height)
    rows, columns = np.ogrid[:height, :width]
    for x, y, radius in circles:
        rgb[np.hypot(columns + 0.5 - x, rows + 0.5 - y) < radius] = ICE
    return rgb


def sorted_boxes(boxes):
    return np.array(sorted(np.asarray(boxes, float).tolist())).reshape(-1, 4)
