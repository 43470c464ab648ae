"""The tones that another sensor or another stretch would give the same sea ice."""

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
