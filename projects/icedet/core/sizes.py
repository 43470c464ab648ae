"""Floe size classes, decided by the longest side of the box in source pixels."""

import numpy as np

SIZE_CLASSES = ("small", "medium", "large")
SIZE_LIMITS_PX = (32.0, 128.0)
SMALLEST_FLOE_PX = 8


def longest_sides(boxes: np.ndarray) -> np.ndarray:
    """Return the longest side of each (N, 4) xyxy box."""
    return np.maximum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])


def size_labels(boxes: np.ndarray, limits_px: tuple[float, float] = SIZE_LIMITS_PX) -> np.ndarray:
    """Return each xyxy box's index into ``SIZE_CLASSES``. Both limits count as medium."""
    sides = longest_sides(boxes)
    return (sides >= limits_px[0]).astype(np.int64) + (sides > limits_px[1])
