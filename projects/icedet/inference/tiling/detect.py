"""Choosing how a large image is searched."""

from typing import TYPE_CHECKING

import numpy as np

from icedet.core.detections import Detections
from icedet.core.errors import IcedetError
from icedet.core.letterbox import fit
from icedet.core.sizes import size_labels
from icedet.core.spec import ModelSpec
from icedet.inference.tiling.windows import ReadRows, Tiling

if TYPE_CHECKING:
    from icedet.inference.predictor import Predictor

MAP_TILE_PX = 1024
SEEN_WHOLE_PX = 256  # A map model has learnt the insides of floes in pictures of this side.
SMALLEST_TILE_PX = 192


def _keeps_scale(spec: ModelSpec) -> bool:
    return spec.native_scale or spec.size_limits_px is not None


def is_large(spec: ModelSpec, width: int, height: int) -> bool:
    """Say whether one pass would lose small objects, or take too much memory."""
    side = max(width, height)
    if spec.native_scale:
        return side > max(MAP_TILE_PX, spec.img_size)
    if spec.size_limits_px is not None:
        return side > 1.5 * (spec.source_size or spec.img_size)
    return side > max(3 * spec.img_size, 1280, spec.source_size or 0)


def photo_scale(spec: ModelSpec, width: int, height: int) -> float:
    """Return the scale of a photo's tiles: four times the detail of the whole-image pass.

    That is 20 tiles for 20 megapixels at an input size of 640. It never falls below a third,
    which a conductor three pixels wide survives.
    """
    return min(max(4 * spec.img_size / max(width, height), 1 / 3), 1.0)


def detect_large(
    predictor: "Predictor",
    rgb: np.ndarray,
    scale: float | None = None,
    tiling: Tiling | None = None,
) -> Detections:
    """Find each object once and whole in an (H, W, 3) image of any size.

    Args:
        predictor: Gives boxes or maps.
        rgb: The image.
        scale: Tile pixels per source pixel, at most 1. By default 1 for models of floe sizes and
            :func:`photo_scale` for others.
        tiling: The grid.
    """
    spec, (height, width) = predictor.spec, rgb.shape[:2]
    is_photo = not _keeps_scale(spec)
    if scale is None:
        scale = photo_scale(spec, width, height) if is_photo else 1.0
    if not 0 < scale <= 1:
        raise IcedetError(f"The tile scale is {scale}. Give one above 0 and at most 1.")
    image = fit(rgb, max(round(max(width, height) * scale), 1))
    rows, columns = image.shape[:2]
    found = detect_rows(
        predictor, lambda top, bottom: (image[top:bottom], None), columns, rows, tiling, is_photo
    )
    if image is rgb:
        return found
    return _with_size_classes(found.transformed((width / columns, height / rows)), spec)


def detect_rows(
    predictor: "Predictor",
    read: ReadRows,
    width: int,
    height: int,
    tiling: Tiling | None = None,
    is_photo: bool = False,
    peek: ReadRows | None = None,
) -> Detections:
    """Search an image at its own scale, holding one row of tiles at a time.

    Args:
        predictor: Gives boxes or maps.
        read: Gives the image's rows.
        width: Of the image.
        height: Of the image.
        tiling: The grid.
        is_photo: The model learnt on whole pictures, so coarse passes count as much as tiles.
        peek: Gives any rows ahead of the search, if ``read`` cannot.
    """
    # Imported here because most images are not large, and Shapely takes time to load.
    from icedet.inference.tiling.boxes import detect_boxes, source_tile
    from icedet.inference.tiling.maps import detect_maps, scene_tone

    tiling, spec = tiling or Tiling(), predictor.spec
    if predictor.gives_maps:
        tile = max(tiling.tile_px or MAP_TILE_PX, SMALLEST_TILE_PX)
        tone = scene_tone(peek or read, height)
        found = detect_maps(predictor, read, width, height, Tiling(tile, tiling.shift_px), tone)
    else:
        tile = source_tile(spec, is_photo)
        tile = min(tiling.tile_px or tile, tile)
        found = detect_boxes(
            predictor, read, width, height, Tiling(tile, tiling.shift_px), is_photo
        )
    return _with_size_classes(found, spec)


def _with_size_classes(found: Detections, spec: ModelSpec) -> Detections:
    if spec.size_limits_px is not None:
        found.labels = size_labels(found.boxes, spec.size_limits_px)
    return found
