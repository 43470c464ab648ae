"""What the floe model's maps should be, given a map of the true floes. NumPy only."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from icedet.core.outlines import label_floes, meeting_zone, rim_zone

NEAR_PX = 2
INSIDE_WEIGHT = 0.05
_LARGER_THAN_A_SPECK = np.ones((7, 7), np.uint8)


@cache
def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def shape_targets(
    instances: np.ndarray,
    found_ice: np.ndarray,
    seams: Sequence[tuple[int, int]],
    seam_weight: float,
    far_weight: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (2, H, W) float32 ice and core targets, and their weights.

    Args:
        instances: (H, W) floe numbers; 0 is background and -1 is left out of the loss.
        found_ice: (H, W) bool, the model's present answer.
        seams: Pairs of (area, radius) in pixels. A floe of more than that area keeps its core
            that far from other floes. Wide seams part large floes more surely, but would leave
            small ones no core.
        seam_weight: The core map's weight on seams.
        far_weight: The weight away from floes. Specks just under the smallest labelled size lie
            there, and a low weight keeps them from eating into the floes just over it.
            Found ice that is too thick to be a speck, such as cloud, has full weight anywhere.
    """
    numbers = instances.clip(0).astype(np.uint16)
    ice = numbers > 0
    areas = np.bincount(numbers.ravel())
    areas[0] = seams[len(seams) // 2][0] + 1 if seams else 0  # Gaps count as a middling floe.
    area_map = areas.astype(np.float32)[numbers]
    seam = np.zeros_like(ice)
    for least_area, radius in seams:
        seam |= meeting_zone(numbers, _disc(radius)) & (area_map > least_area)
    weights = np.full((2, *ice.shape), far_weight, np.float32)
    thick = cv2.morphologyEx(found_ice.view(np.uint8), cv2.MORPH_OPEN, _LARGER_THAN_A_SPECK)
    np.copyto(
        weights, 1, where=np.logical_or(cv2.dilate(ice.view(np.uint8), _disc(NEAR_PX)), thick)
    )
    np.copyto(weights[1], seam_weight, where=seam)
    weights *= instances >= 0
    return np.stack([ice, ice & ~seam]).astype(np.float32), weights


def quality_targets(
    instances: np.ndarray, found_ice: np.ndarray, found_core: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grade the floes of the model's present (H, W) bool maps.

    A floe's grade rises from 0 at a mask IoU of 0.3 with its best true floe to 1 at 0.9.

    Returns:
        (1, H / stride, W / stride) grades and weights. Weights lie mostly on the found floes'
        rims, where scores are read, and fall with size so that large floes do not drown the rest.
    """
    found = label_floes(found_ice, found_core)
    on_floe = np.flatnonzero(found > 0)
    owners, truths = found.ravel()[on_floe].astype(np.int64), instances.ravel()[on_floe].clip(0)
    areas, true_areas = np.bincount(owners, minlength=1), np.bincount(instances.ravel().clip(0))
    pairs, shared = np.unique(owners * len(true_areas) + truths, return_counts=True)
    floe, truth = np.divmod(pairs, len(true_areas))
    best_iou = np.zeros(len(areas))
    np.maximum.at(best_iou, floe, (truth > 0) * shared / (areas[floe] + true_areas[truth] - shared))
    grades = ((best_iou - 0.3) / 0.6).clip(0, 1)[owners]
    weights = np.where(rim_zone(found_core).take(on_floe), 1, INSIDE_WEIGHT)
    totals = np.bincount(owners, weights)
    weights *= (np.minimum(totals / 20, 1) / np.maximum(totals, 20) ** 0.5)[owners]

    def pooled(per_pixel: np.ndarray) -> np.ndarray:
        full = np.zeros(found.shape, np.float32)
        full.ravel()[on_floe] = per_pixel
        full *= instances >= 0
        return cv2.resize(full, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)

    weight_map = pooled(weights)
    return (pooled(grades * weights) / np.maximum(weight_map, 1e-9))[None], weight_map[None]


def instances_from_boxes(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Estimate a map of floe numbers from (N, 4) xyxy boxes and the (H, W) brightness.

    A floe is the largest bright patch of its box, or the inscribed ellipse where brightness
    does not set it apart. A pixel in several boxes goes to the one it lies most centrally in.
    """
    height, width = grey.shape
    grey = cv2.GaussianBlur(grey, (3, 3), 0.7)
    instances = np.zeros(grey.shape, np.int32)
    nearest = np.full(grey.shape, np.inf, np.float32)
    corners = boxes.round().clip(0, (width, height, width, height)).astype(int)
    for number, (x1, y1, x2, y2) in enumerate(corners.tolist(), 1):
        if x2 <= x1 or y2 <= y1:
            continue
        across, down = ((2 * np.arange(side) + 1) / side - 1 for side in (x2 - x1, y2 - y1))
        off_centre = across**2 + down[:, None] ** 2
        surround = grey[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2]
        mask = _bright_patch(grey[y1:y2, x1:x2], float(surround.min() + surround.max()) / 2)
        if not 0.3 < mask.mean() < 0.92:
            mask = off_centre <= 1
        mask &= off_centre < nearest[y1:y2, x1:x2]
        instances[y1:y2, x1:x2][mask] = number
        nearest[y1:y2, x1:x2][mask] = off_centre[mask]
    return instances


def _bright_patch(window: np.ndarray, mid_tone: float) -> np.ndarray:
    # A box is tight, so its floe reaches each side: the threshold can be no higher than that.
    reach = min(side.max() for side in (window[0], window[-1], window[:, 0], window[:, -1]))
    bright = (window >= min(reach, mid_tone)).view(np.uint8)
    contours = cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    patch = np.zeros_like(bright)
    cv2.drawContours(patch, [max(contours, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return patch.view(bool)
