"""How the same sea ice looks in other products: other tones, and black where data is missing."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from icedet.registry import TRANSFORMS

BRIGHTEST_WATER = 100
DARKEST_ICE = 170


@TRANSFORMS.register_module()
class ToneJitter(BaseTransform):
    """Move the water's and the ice's level, the saturation and the colour cast of ``img``.

    The two levels stay apart, so a picture of open water never turns as bright as ice.

    Args:
        prob: The chance per picture.
    """

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image = results["rng"], results["img"]
        if rng.random() >= self.prob:
            return results
        water, ice = min(int(image.min()), BRIGHTEST_WATER), max(int(image.max()), DARKEST_ICE)
        new_water, new_ice = rng.uniform(-10, water + 15), rng.uniform(0.85 * ice, 275)
        gain = (new_ice - new_water) / (ice - water)
        saturation = max(rng.uniform(-0.2, 1.3), 0) / max(gain, 1)
        mixing = saturation * np.eye(3) + (1 - saturation) / 3
        matrix = np.column_stack([gain * mixing, np.full(3, new_water - gain * water)])
        results["img"] = cv2.transform(image, matrix * rng.uniform(0.97, 1.03, (3, 1)))
        return results


@TRANSFORMS.register_module()
class NodataBorder(BaseTransform):
    """Blacken ``img`` beyond a straight line, as at a swath's edge, and clear ``instance_map``.

    Water is told from ice by contrast, so without this it passes for ice beside a black border.
    Boxes are not cut, so pictures without masks are left alone.

    Args:
        prob: The chance per picture.
    """

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng = results["rng"]
        if "instance_map" not in results or rng.random() >= self.prob:
            return results
        angle = np.pi / 2 * (rng.integers(4) + rng.integers(2) * rng.random())
        rows, columns = np.indices(results["instance_map"].shape, sparse=True)
        along = columns * np.cos(angle) + rows * np.sin(angle)
        missing = along < along.min() + np.ptp(along) * rng.uniform(0.1, 0.7) ** 2
        results["img"][missing] = results["instance_map"][missing] = 0
        return results
