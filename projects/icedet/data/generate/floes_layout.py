"""Where generated floes lie: irregular shapes of power-law sizes, packed largest first."""

import cv2
import numpy as np

_SMALLEST_DIAMETER_PX = 4.5
_ANGLES = np.linspace(0, 2 * np.pi, 192, endpoint=False)


def draw_diameters(
    rng: np.random.Generator, area_px: float, exponent: float, largest_px: float
) -> np.ndarray:
    """Draw diameters of density ``d ** -exponent`` that cover ``area_px``, largest first."""
    power = 1 - exponent
    low, high = _SMALLEST_DIAMETER_PX**power, max(largest_px, _SMALLEST_DIAMETER_PX) ** power
    most = int(area_px / (np.pi / 4 * _SMALLEST_DIAMETER_PX**2)) + 1
    diameters = (low + rng.random(most) * (high - low)) ** (1 / power)
    areas = np.pi / 4 * diameters**2
    return -np.sort(-diameters[np.cumsum(areas) - areas / 2 < area_px])


def _shapes(rng: np.random.Generator, count: int) -> np.ndarray:
    """Return (count, 192, 2) rings with the area of a circle of diameter 1."""
    # Each shape is a convex polygon of 7 cracks, whose corners a p-norm wears down.
    normals = (np.arange(7) + rng.uniform(-0.55, 0.55, (count, 7))) * 2 * np.pi / 7
    reach = np.cos(_ANGLES - normals[..., None]).clip(0) / rng.uniform(0.7, 1.3, (count, 7, 1))
    sharpness = np.exp(rng.uniform(np.log(4), np.log(40), (count, 1)))
    radii = (reach ** sharpness[..., None]).sum(axis=1) ** (-1 / sharpness)
    waves = np.arange(len(_ANGLES) // 2 + 1)
    spectrum = rng.normal(size=(count, len(waves), 2)) @ (1, 1j) / np.maximum(waves, 3) ** 1.35
    radii *= np.exp(np.fft.irfft(spectrum) * rng.uniform(3, 16, (count, 1)))
    stretch = 1 + rng.exponential(0.3, (count, 1)).clip(0, 1.4)
    points = radii * (np.cos(_ANGLES) * stretch + 1j * np.sin(_ANGLES))
    points *= np.exp(2j * np.pi * rng.random((count, 1)))
    areas = (points.conj() * np.roll(points, -1, axis=1)).imag.sum(axis=1, keepdims=True) / 2
    points *= np.sqrt(np.pi / 4 / areas)
    return np.stack([points.real, points.imag], axis=-1)


def _best_place(
    pieces: np.ndarray, centres: np.ndarray, probes: np.ndarray, tolerance: float
) -> tuple[np.ndarray, float]:
    """Return the first centre whose probes hit little enough ice, else the best, and its share."""
    points = (centres[:, None] + probes).astype(np.intp)
    rows = np.minimum(np.maximum(points[..., 1], 0), pieces.shape[0] - 1)
    columns = np.minimum(np.maximum(points[..., 0], 0), pieces.shape[1] - 1)
    overlap = (pieces[rows, columns] > 0).sum(axis=1) / len(probes)
    best = np.maximum(overlap, tolerance).argmin()
    return centres[best], overlap[best]


def _stamp(pieces: np.ndarray, ring: np.ndarray, number: int) -> None:
    """Write ``number`` on the largest part of the ring's inside that is still free."""
    x1, y1 = np.maximum(ring.min(axis=0), 0).astype(int)
    x2, y2 = ring.max(axis=0).astype(int) + 2
    window = pieces[y1:y2, x1:x2]
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillPoly(inside, [((ring - (x1, y1)) * 16).astype(np.int32)], (1,), shift=4)
    inside[window > 0] = 0
    count, parts = cv2.connectedComponents(inside, connectivity=4)
    largest = 1 if count <= 2 else np.bincount(parts.ravel())[1:].argmax() + 1
    window[parts == largest] = number


def pack_floes(
    rng: np.random.Generator, diameters: np.ndarray, density: np.ndarray, tolerance: float
) -> np.ndarray:
    """Place floes, largest first, and return an (H, W) int32 map of their numbers from 1.

    Args:
        rng: The source of randomness.
        diameters: Of circles with the floes' areas, in falling order.
        density: (H, W) between 0 and 1, how much each pixel draws floes.
        tolerance: The share of a floe that may give way to earlier ones, which it then touches.
    """
    pieces = np.zeros(density.shape, np.int32)
    shapes = _shapes(rng, min(len(diameters), 64 + len(diameters) // 50))
    probes = np.concatenate([shapes[:, ::12], 0.6 * shapes[:, 6::24]], axis=1)
    attracts = rng.random(density.shape, np.float32) < density
    free, listed_at = np.empty(0, np.intp), np.inf
    for index, diameter in enumerate(diameters):
        if diameter < 0.8 * listed_at:
            free, listed_at = np.flatnonzero(attracts & (pieces == 0)), diameter
        if not len(free):
            break
        shape = index % len(shapes)
        for tries in (12, 200):
            rows, columns = np.divmod(free[rng.integers(len(free), size=tries)], density.shape[1])
            centres = np.column_stack([columns, rows]) + rng.random(2)
            centre, overlap = _best_place(pieces, centres, probes[shape] * diameter, tolerance)
            if overlap <= tolerance:
                break
        if overlap <= tolerance + 0.25:
            # fillPoly includes the pixels under the ring, which adds about 0.8 px of width.
            ring = shapes[shape, :: 1 if diameter > 30 else 6] * (diameter - 0.8)
            _stamp(pieces, ring + centre - 0.5, index + 1)
    return pieces


def press_together(pieces: np.ndarray, by_px: float) -> np.ndarray:
    """Widen every floe until it meets its neighbours, by ``by_px`` at most."""
    if not by_px or not pieces.any():
        return pieces
    distance, nearest = cv2.distanceTransformWithLabels(
        (pieces == 0).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return pieces[pieces > 0][nearest - 1] * (distance <= by_px)
