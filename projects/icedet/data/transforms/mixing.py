"""Copy-paste (Ghiasi et al., 2021) and mixup (Zhang et al., 2018), in YOLOv5's forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose

from icedet.registry import TRANSFORMS

MAX_HIDDEN_SHARE = 0.3
MIXUP_BETA = 32.0


@TRANSFORMS.register_module()
class CopyPaste(BaseTransform):
    """Paste mirror images of a layer's objects where they hide under 30% of any other's box.

    Args:
        prob: Each object's chance. Without masks nothing is pasted.
    """

    def __init__(self, prob: float) -> None:
        self.prob = prob

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        layer = results["layers"][-1]
        if layer.instance_map is None or not results["mix"]:
            return results
        boxes = layer.boxes
        chosen = np.flatnonzero(results["rng"].random(len(boxes)) < self.prob)
        mirrored = boxes[chosen]
        mirrored[:, ::2] = layer.instance_map.shape[1] - mirrored[:, 2::-2]
        overlap = np.minimum(mirrored[:, None, 2:], boxes[:, 2:])
        overlap -= np.maximum(mirrored[:, None, :2], boxes[:, :2])
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        free = (overlap.clip(0).prod(2) < MAX_HIDDEN_SHARE * areas).all(1)
        if not free.any():
            return results

        chosen = chosen[free]
        numbers = np.zeros(len(boxes) + 2, np.int32)  # The spare last entry is what -1 indexes.
        numbers[chosen + 1] = len(boxes) + 1 + np.arange(len(chosen))
        copies = numbers.take(layer.instance_map[:, ::-1])
        layer.pasted = copies > 0
        np.copyto(layer.instance_map, copies, where=layer.pasted)
        layer.boxes = np.concatenate([boxes, mirrored[free]])
        layer.labels = np.append(layer.labels, layer.labels[chosen])
        layer.fit_scales = np.append(layer.fit_scales, layer.fit_scales[chosen])
        return results


@TRANSFORMS.register_module()
class MixUp(BaseTransform):
    """Blend in a second layer, at about half strength, and keep the objects of both.

    Args:
        prob: The chance per picture, while mixing is on.
        pre_transform: The transforms that make the second layer from a random image.
    """

    def __init__(self, prob: float, pre_transform: Sequence[dict[str, Any]]) -> None:
        self.prob = prob
        self.make_layer = Compose(pre_transform)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng = results["rng"]
        if results["mix"] and rng.random() < self.prob:
            image = int(rng.integers(len(results["dataset"].samples)))
            (first,), (second,) = (
                results["layers"],
                self.make_layer({**results, "img_id": image})["layers"],
            )
            first.weight = rng.beta(MIXUP_BETA, MIXUP_BETA)
            second.weight = 1 - first.weight
            results["layers"] = [first, second]
        return results
