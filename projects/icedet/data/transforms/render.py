"""Drawing a planned picture on the CPU."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from icedet.core.letterbox import PAD_VALUE
from icedet.data.layers import Layer
from icedet.registry import TRANSFORMS


@TRANSFORMS.register_module()
class HSVJitter(BaseTransform):
    """Plan a colour change as ``results["hsv"]``: a hue shift in turns, and two factors.

    Args:
        gains: The largest change of hue, saturation and value.
    """

    def __init__(self, gains: Sequence[float]) -> None:
        self.gains = np.array(gains)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        results["hsv"] = results["rng"].uniform(-1, 1, 3) * self.gains + (0, 1, 1)
        return results


@TRANSFORMS.register_module()
class Render(BaseTransform):
    """Turn the layers into ``img``, ``gt_bboxes`` and ``gt_bboxes_labels``.

    Args:
        masks: Also give ``instance_map``, when the picture is one layer that has it.
        pixels: ``False`` leaves ``img`` for the training device to draw.
    """

    def __init__(self, masks: bool = False, pixels: bool = True) -> None:
        self.masks, self.pixels = masks, pixels

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        layers: list[Layer] = results["layers"]
        results["gt_bboxes"] = np.concatenate([layer.boxes for layer in layers]).astype(np.float32)
        results["gt_bboxes_labels"] = np.concatenate([layer.labels for layer in layers])
        if self.masks and len(layers) == 1 and layers[0].instance_map is not None:
            results["instance_map"] = layers[0].instance_map
        if self.pixels:
            image, *others = (_draw(layer, results) for layer in layers)
            if others:
                image = cv2.addWeighted(image, layers[0].weight, others[0], layers[1].weight, 0)
            results["img"] = _recolour(image, *results["hsv"]) if "hsv" in results else image
        return results


def _draw(layer: Layer, results: dict[str, Any]) -> np.ndarray:
    picture = np.full((*results["img_shape"], 3), PAD_VALUE, np.uint8)
    for image, (x1, y1, x2, y2), to_source in layer.tiles:
        from_window = np.column_stack([to_source[:, :2], to_source @ (x1, y1, 1)])
        picture[y1:y2, x1:x2] = cv2.warpAffine(
            results["dataset"].image(image),
            from_window,
            (x2 - x1, y2 - y1),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
    if layer.pasted is not None:
        cv2.copyTo(cv2.flip(picture, 1), layer.pasted.view(np.uint8), picture)
    return picture


def _recolour(bgr: np.ndarray, hue_shift: float, saturation: float, value: float) -> np.ndarray:
    levels = np.arange(256)
    hue = np.rint(levels + 180 * hue_shift) % 180  # OpenCV's 8-bit hue runs from 0 to 179.
    table = np.dstack([hue, levels * saturation, levels * value]).clip(0, 255).round()
    hsv = cv2.LUT(cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV), table.astype(np.uint8))
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR)
