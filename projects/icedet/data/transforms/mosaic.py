"""Mosaic, zoom, shift and flips, planned as one affine map per source image.

YOLOv5 pastes four images on a canvas of twice the side and then warps it. The same picture comes
from warping each image straight into its quarter of the output, at a fraction of the cost.
"""

from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from icedet.data.layers import Layer, Tile
from icedet.registry import TRANSFORMS

MIN_SIDE_PX = 2
MIN_VISIBLE_SHARE = 0.1


@TRANSFORMS.register_module()
class Mosaic(BaseTransform):
    """Start ``results["layers"]`` with one or four randomly placed images.

    Args:
        img_size: The picture's side.
        prob: The chance of four images that meet at a random point, while mixing is on.
        zoom: The scale is uniform within 1 +- zoom.
        translate: The largest shift, as a share of the side.
        flip_x: Each image's chance of a left-right flip; ``flip_y`` and ``transpose`` likewise.
        masks: Also place the instance maps, when every image has one.
    """

    def __init__(
        self,
        img_size: int,
        prob: float = 1.0,
        zoom: float = 0.0,
        translate: float = 0.0,
        flip_x: float = 0.0,
        flip_y: float = 0.0,
        transpose: float = 0.0,
        masks: bool = False,
    ) -> None:
        self.side, self.prob, self.zoom, self.translate = img_size, prob, zoom, translate
        self.orientation_probs = np.array([flip_x, flip_y, transpose])
        self.masks = masks

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        dataset, rng = results["dataset"], results["rng"]
        zoom = rng.uniform(1 - self.zoom, 1 + self.zoom)
        centre = self.side * (0.5 + rng.uniform(-self.translate, self.translate, 2))
        images, directions = [results["img_id"]], [(0, 0)]
        if results["mix"] and rng.random() < self.prob:
            images += rng.integers(len(dataset.samples), size=3).tolist()
            directions = [(-1, -1), (1, -1), (-1, 1), (1, 1)]
            centre += zoom * self.side * rng.uniform(-0.5, 0.5, 2)

        masks = self.masks and all(dataset.samples[image].has_masks for image in images)
        instance_map = np.zeros((self.side, self.side), np.int32) if masks else None
        layer = Layer([], np.empty((0, 4)), np.empty(0, np.int64), np.empty(0), instance_map)
        for image, direction in zip(images, directions, strict=True):
            self._place(layer, dataset, image, zoom, centre, direction, rng)
        results.update(layers=[layer], img_shape=(self.side, self.side))
        return results

    def _span(
        self, length: int, centre: float, direction: int, crop: np.random.Generator | None
    ) -> tuple[int, int, int]:
        """Along one axis, return where an image starts and the two ends of its visible part.

        The image lies before the centre, around it or after it (``direction`` -1, 0, 1). With
        ``crop``, an image longer than its room shows a random part instead of one corner.
        """
        middle = round(centre)
        low = max(middle, 0) if direction > 0 else 0
        high = min(middle, self.side) if direction < 0 else self.side
        start = middle - length * (1 - direction) // 2
        if crop is not None and length >= high - low > 0:
            start = low - int(crop.integers(length - (high - low) + 1))
        return start, max(low, start), min(high, start + length)

    def _place(
        self,
        layer: Layer,
        dataset: Any,
        image: int,
        zoom: float,
        centre: np.ndarray,
        direction: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        *flips, transposed = rng.random(3) < self.orientation_probs
        source_axes = (1, 0) if transposed else (0, 1)
        size, sample = dataset.image_size(image), dataset.samples[image]
        crop = rng if dataset.fit_size is None else None
        window, to_source, boxes = [0] * 4, np.zeros((2, 3)), np.empty((len(sample.boxes), 4))
        for axis, source_axis in enumerate(source_axes):
            length = max(1, round(size[source_axis] * zoom))
            start, low, high = self._span(length, centre[axis], direction[axis], crop)
            if high <= low:
                return
            window[axis::2] = low, high
            origin, extent = (start + length, -length) if flips[axis] else (start, length)
            step = size[source_axis] / extent
            to_source[source_axis, [axis, 2]] = step, (0.5 - origin) * step - 0.5
            ends = sample.boxes[:, source_axis::2] / (sample.width, sample.height)[source_axis]
            boxes[:, axis::2] = np.sort(origin + ends * extent, axis=1)
        tile = Tile(image, (window[0], window[1], window[2], window[3]), to_source)

        clipped = boxes.clip(window[:2] * 2, window[2:] * 2)
        visible, whole = clipped[:, 2:] - clipped[:, :2], boxes[:, 2:] - boxes[:, :2]
        keep = (visible > MIN_SIDE_PX).all(1)
        keep &= visible.prod(1) > MIN_VISIBLE_SHARE * whole.prod(1)
        if sample.crowd is not None:
            keep &= ~sample.crowd
        if layer.instance_map is not None:
            numbers = np.where(keep, len(layer.boxes) + keep.cumsum(), -1)
            _paint(layer.instance_map, tile, dataset.instance_map(image), np.append(0, numbers))
        layer.tiles.append(tile)
        layer.boxes = np.concatenate([layer.boxes, clipped[keep]])
        layer.labels = np.concatenate([layer.labels, sample.labels[keep]])
        layer.fit_scales = np.append(layer.fit_scales, np.full(keep.sum(), size[0] / sample.width))


def _paint(target: np.ndarray, tile: Tile, source: np.ndarray, numbers: np.ndarray) -> None:
    """Sample an instance map into a tile's window, renumbering its objects."""
    x1, y1, x2, y2 = tile.window
    transposed = tile.to_source[0, 0] == 0
    to_source = tile.to_source[::-1] if transposed else tile.to_source
    columns = np.rint(np.arange(x1, x2) * to_source[0, 0] + to_source[0, 2]).astype(int)
    rows = np.rint(np.arange(y1, y2) * to_source[1, 1] + to_source[1, 2]).astype(int)
    source = source.T if transposed else source
    sampled = source.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    target[y1:y2, x1:x2] = numbers.take(sampled)
