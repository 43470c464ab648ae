"""The one type that every label format is read into."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(eq=False)
class Sample:
    """One image and its objects, in the pixels of the upright image.

    Attributes:
        image: The image file.
        width: Of the image as :func:`icedet.core.images.read_image` returns it.
        height: Likewise.
        boxes: (N, 4) float32 x1, y1, x2, y2, inside the image and of positive area.
        labels: (N,) int64 indices into the set's classes.
        crowd: (N,) bool, COCO's ``iscrowd``: regions left out of training and ignored in
            scoring. ``None`` when there are none.
    """

    image: Path
    width: int
    height: int
    boxes: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray | None = None

    @property
    def has_masks(self) -> bool:
        return False

    def instance_map(self) -> np.ndarray | None:
        """Return (H, W) int32 with ``i + 1`` on object i's pixels, or ``None`` without masks."""
        return None


@dataclass(eq=False)
class LabelSet:
    """A whole data set.

    Attributes:
        root: The set's folder.
        classes: Class names.
        splits: Samples by split, named ``train``, ``val``, ``test`` or as in the files.
    """

    root: Path
    classes: tuple[str, ...]
    splits: dict[str, list[Sample]]
