"""The one way an image becomes a network input, in validation and in every runtime."""

import cv2
import numpy as np

PAD_VALUE = 114


def fitted_size(width: int, height: int, img_size: int | None) -> tuple[int, int]:
    """Return (width, height) with the longest side at ``img_size``; ``None`` keeps the size."""
    ratio = 1 if img_size is None else img_size / max(width, height)
    return max(1, round(width * ratio)), max(1, round(height * ratio))


def padded_size(width: int, height: int, pad_multiple: int) -> tuple[int, int]:
    return width + -width % pad_multiple, height + -height % pad_multiple


def fit(image: np.ndarray, img_size: int | None) -> np.ndarray:
    """Resize an (H, W, 3) image to :func:`fitted_size`.

    Bilinear sampling skips pixels once it shrinks by more than two, which would drop thin
    conductors, so such an image is first halved by averaging as often as needed.
    """
    width, height = fitted_size(image.shape[1], image.shape[0], img_size)
    while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def letterbox(
    image: np.ndarray, img_size: int | None, pad_multiple: int
) -> tuple[np.ndarray, tuple[float, float]]:
    """Fit an image, then pad it on the right and below.

    Returns:
        The input, and the (x, y) factors that take source pixels to input pixels.
    """
    fitted = fit(image, img_size)
    height, width = fitted.shape[:2]
    scale = (width / image.shape[1], height / image.shape[0])
    full_width, full_height = padded_size(width, height, pad_multiple)
    if (full_width, full_height) != (width, height):
        below, right = full_height - height, full_width - width
        fitted = cv2.copyMakeBorder(
            fitted, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3
        )
    return fitted, scale
