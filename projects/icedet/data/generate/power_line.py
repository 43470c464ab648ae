"""Drawn pictures of iced conductors before a winter landscape.

Mixed rime is opaque, white and rough, and grows into the wind on one side of the conductor.
Glaze is clear and smooth, shows the conductor inside it, and hangs icicles. The pictures exercise
the power-line path; a model trained on them has not learnt to find real ice.
"""

from dataclasses import dataclass

import cv2
import numpy as np

CLASS_NAMES = ("mixed rime", "glaze")
_SHIFT = 4  # OpenCV draws with this many fractional bits.


@dataclass(frozen=True)
class _Conductor:
    """A parabola, with coordinates *along* it and *across* it (positive is down), in pixels."""

    centre: np.ndarray
    angle: float
    sag: float
    radius: float

    def points(self, along: np.ndarray, across: np.ndarray | float = 0.0) -> np.ndarray:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        across = across - self.sag * along**2
        return self.centre + np.stack([along * cos - across * sin, along * sin + across * cos], -1)

    def coordinates(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        x, y = x - self.centre[0], y - self.centre[1]
        along = x * cos + y * sin
        return along, y * cos - x * sin + self.sag * along**2


def draw_power_line(
    rng: np.random.Generator, width: int, height: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw one picture. Objects scale with the shorter side, so a long strip holds more of them.

    Returns:
        The (H, W, 3) uint8 RGB picture, (N, 4) float32 xyxy boxes, and (N,) int64 indices into
        ``CLASS_NAMES``.
    """
    rgb = draw_landscape(rng, width, height)
    boxes, labels = draw_conductors(rng, rgb)
    rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.3, 0.7))
    grain = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(1, 4)
    exposure = (rng.uniform(0.8, 1.05) * rng.uniform(0.97, 1.03, 3)).astype(np.float32)
    return _to_uint8(rgb * exposure + grain), boxes, labels


def draw_conductors(rng: np.random.Generator, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw iced conductors onto a picture, in place, and return the ice's boxes and labels."""
    height, width = rgb.shape[:2]
    unit = min(width, height)
    boxes, labels = [], []
    reach = float(np.hypot(width, height)) / 2
    for conductor in _conductors(rng, width, height):
        _draw_conductor(rng, rgb, conductor, reach)
        end = -reach + rng.uniform(-0.5, 0.2) * unit
        while end < reach:
            start = end + rng.uniform(0.25, 1.1) * unit
            end = start + rng.uniform(0.16, 0.5) * unit
            label = int(rng.integers(len(CLASS_NAMES)))
            box = _draw_ice(rng, rgb, conductor, start, end, CLASS_NAMES[label] == "glaze")
            if box is not None:
                boxes.append(box)
                labels.append(label)
    return np.array(boxes, np.float32).reshape(-1, 4), np.array(labels, np.int64)


def _to_uint8(values: np.ndarray) -> np.ndarray:
    return np.clip(values, 0, 255).astype(np.uint8)


def _noise(rng: np.random.Generator, width: int, height: int, size_px: float) -> np.ndarray:
    """Return (H, W) fractal noise of about unit variance, with features up to ``size_px``."""
    total: np.ndarray = np.zeros((2, 2), np.float32)
    size_px, weight = max(size_px, 2.0), 0.9
    while size_px >= 2:
        shape = int(height / size_px) + 2, int(width / size_px) + 2
        total = cv2.resize(total, shape[::-1], interpolation=cv2.INTER_CUBIC)
        total = total + weight * rng.standard_normal(shape, np.float32)
        size_px, weight = size_px / 2, weight * 0.6
    return cv2.resize(total, (width, height), interpolation=cv2.INTER_CUBIC)


def _lines(rgb: np.ndarray, lines: np.ndarray, colour: np.ndarray, thickness_px: float) -> None:
    """Draw (N, K, 2) smooth polylines."""
    fixed = np.round(lines * 2**_SHIFT).astype(np.int32)
    thickness = max(1, round(thickness_px))
    cv2.polylines(rgb, list(fixed), False, colour.tolist(), thickness, cv2.LINE_AA, _SHIFT)


def draw_landscape(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Draw cloud, ridges of forest and snow that fade into haze, trees and towers."""
    unit = min(width, height)
    haze = np.array([(176, 184, 194), (140, 168, 204), (150, 153, 160)])[rng.integers(3)]
    rgb = _to_uint8(haze.astype(np.float32) + 9 * _noise(rng, width, height, unit / 2)[..., None])
    horizon = rng.uniform(-0.2, 0.6) * height
    rows = np.arange(height)[:, None]
    for depth, clarity in enumerate((0.3, 0.55, 0.85)):
        ridge = horizon + depth * 0.17 * height + 0.06 * unit * _noise(rng, width, 1, unit)[0]
        forest = np.array((48, 60, 52)) + rng.uniform(-10, 25) + rng.uniform(-3, 3, 3)
        cover = _noise(rng, width, height, unit * (0.12 + 0.1 * depth)) + rng.uniform(-1.3, 0.2)
        texture = _noise(rng, width, height, unit / 70)
        snow = np.clip(1.3 * cover + 0.5 * texture, 0, 1) + 0.07 * texture
        base = (haze + clarity * (forest - haze)).astype(np.float32)
        whitening = clarity * (np.array((200, 205, 216)) - forest).astype(np.float32)
        ground = _to_uint8(base + snow[..., None] * whitening)
        cv2.copyTo(ground, (rows > ridge).view(np.uint8), rgb)
        for _ in range(rng.poisson(10 * max(width, height) / unit)):
            column = rng.integers(width)
            foot = np.array([column, ridge[column] + rng.exponential(0.2) * height])
            size = unit * rng.uniform(0.03, 0.08) * (1 + depth)
            frost = rng.uniform(90, 150) if rng.random() < 0.25 else -15
            _draw_tree(rng, rgb, foot, size, base + clarity * frost)
    rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.6, 1.6) * max(unit / 480, 0.7))
    for _ in range(rng.poisson(0.4 * width / unit)):
        foot = np.array([rng.uniform(0, width), rng.uniform(0.8, 1.2) * height])
        _draw_tower(rgb, foot, rng.uniform(0.5, 1.1) * unit, haze * rng.uniform(0.35, 0.75))
    return rgb


def _draw_tree(
    rng: np.random.Generator, rgb: np.ndarray, foot: np.ndarray, size: float, colour: np.ndarray
) -> None:
    levels = rng.uniform(0.15, 1, 36)
    roots = foot - np.outer(levels, (0, size))
    spread = (1.08 - levels) * size * rng.uniform(-0.35, 0.35, len(levels))
    tips = roots + np.stack([spread, 0.45 * np.abs(spread)], -1)
    trunk = np.array([[foot, foot - (0, size)]])
    _lines(rgb, np.concatenate([np.stack([roots, tips], 1), trunk]), colour, size / 45)


def _draw_tower(rgb: np.ndarray, foot: np.ndarray, size: float, colour: np.ndarray) -> None:
    """Draw a steel lattice with three cross-arms."""
    levels = 1 - np.linspace(1, 0, 11) ** 1.3
    right = np.stack([0.015 + 0.11 * (1 - levels) ** 1.7, -levels], -1)
    left = right * (-1, 1)
    bars = [np.stack([a[:-1], b[1:]], 1) for a in (left, right) for b in (left, right)]
    for level, span in ((5, 0.22), (6, 0.26), (8, 0.18)):
        for side, leg in ((-1, left), (1, right)):
            tip = np.array([side * span, -levels[level]])
            ends = (leg[level], leg[level + 1], (tip[0], tip[1] + 0.05))
            bars.append(np.array([[tip, end] for end in ends]))
    _lines(rgb, foot + size * np.concatenate(bars), colour, size / 300)


def _conductors(rng: np.random.Generator, width: int, height: int) -> list[_Conductor]:
    """Lay out nearly parallel conductors that neither cross nor touch inside the picture."""
    unit, length = min(width, height), max(width, height)
    angle = float(np.clip(rng.normal(0, 0.5), -1, 1)) * unit / length
    sag = rng.uniform(0, 0.25) * unit / length**2
    count = int(rng.integers(2, 5))
    offsets = (np.arange(count) + rng.uniform(0.35, 0.65, count)) / count - 0.5
    radius = unit * rng.uniform(0.003, 0.008)
    return [
        _Conductor(
            np.array([width / 2, height * (0.5 + 0.85 * offset)]),
            angle + rng.uniform(-0.02, 0.02) * unit / length,
            sag,
            max(0.6, radius * rng.uniform(0.75, 1.25)),
        )
        for offset in offsets
    ]


def _draw_conductor(
    rng: np.random.Generator, rgb: np.ndarray, conductor: _Conductor, reach: float
) -> None:
    """Draw stranded aluminium, lit from above, with a few dampers that are not ice."""
    radius = conductor.radius
    metal = np.array((1, 1.02, 1.07)) * rng.uniform(55, 135)
    along = np.linspace(-reach, reach, 64)
    _lines(rgb, conductor.points(along)[None], metal, 2 * radius - 1)
    if radius > 1.5:
        _lines(rgb, conductor.points(along, -0.35 * radius)[None], metal + 50, 0.5 * radius)
        strands = np.arange(-reach, reach, 2.5 * radius)[:, None] + np.array((0, 3 * radius))
        _lines(rgb, conductor.points(strands, np.array((-0.7, 0.7)) * radius), metal * 0.8, 1)
    for place in rng.uniform(-reach, reach, rng.poisson(0.6)):
        bar = conductor.points(place + radius * np.array((-9, -5, 0, 5, 9)), 4 * radius)
        _lines(rgb, np.array([bar[::4], [bar[2], conductor.points(place)]]), metal, radius)
        _lines(rgb, np.array([bar[:2], bar[3:]]), metal + 15, 2.2 * radius)


def _draw_ice(
    rng: np.random.Generator,
    rgb: np.ndarray,
    conductor: _Conductor,
    start: float,
    end: float,
    glaze: bool,
) -> tuple[int, int, int, int] | None:
    """Coat a stretch of conductor and return its box, or ``None`` if it is mostly out of view."""
    height, width = rgb.shape[:2]
    radius = conductor.radius * rng.uniform(1.9, 3.2) + 1
    spine = conductor.points(np.linspace(start, end, 16))
    if ((spine >= 0) & (spine < (width, height))).all(1).mean() < 0.4:
        return None
    left, top = np.maximum(spine.min(0) - 3 * radius, 0).astype(int)
    right, bottom = np.minimum(spine.max(0) + 6 * radius, (width, height)).astype(int)
    patch = rgb[top:bottom, left:right]
    along, across = conductor.coordinates(*np.meshgrid(range(left, right), range(top, bottom)))

    def roughness(size_px: float) -> np.ndarray:
        return _noise(rng, right - left, bottom - top, size_px)

    taper = np.sqrt(np.clip(np.minimum(along - start, end - along) / (3 * radius), 0, 1))
    thickness = radius * taper * (1 + 0.13 * roughness(4 * radius))
    if not glaze:
        windward = across * rng.choice((-1, 1)) > 0
        feathers = 0.22 * roughness(0.7 * radius)
        thickness *= np.where(
            windward, rng.uniform(1.3, 1.9) + 1.5 * feathers, 0.8 + 0.4 * feathers
        )
    alpha = np.clip(thickness - np.abs(across), 0, 1)
    side = np.clip(across / np.maximum(thickness, 1e-3), -1, 1)  # -1 on top, 1 underneath

    if glaze:
        icicles = _icicles(rng, conductor, start, end, radius, (left, top), alpha.shape)
        glint = np.exp(-(((side + 0.5) / 0.22) ** 2)) * np.clip(0.8 + 0.5 * roughness(radius), 0, 1)
        body = 0.4 * patch + np.array((82, 98, 114)) + (120 * glint + 35 * side**4)[..., None]
        edges = np.gradient(icicles, axis=1)
        drips = 0.35 * patch + np.array((118, 132, 146)) + 110 * edges[..., None]
        colour = drips + alpha[..., None] * (body - drips)
        alpha = np.maximum(alpha, icicles)
    else:
        light = rng.uniform(215, 240) - 42 * np.clip(side + 0.2, 0, 1) + 12 * roughness(radius / 2)
        colour = light[..., None] + np.array((-5, 0, 7))
    x, y, box_width, box_height = cv2.boundingRect((alpha > 0.3).view(np.uint8))
    if min(box_width, box_height) < 2:
        return None
    patch[:] = _to_uint8(patch + alpha[..., None] * (colour - patch))
    return left + x, top + y, left + x + box_width, top + y + box_height


def _icicles(
    rng: np.random.Generator,
    conductor: _Conductor,
    start: float,
    end: float,
    radius: float,
    origin: tuple[int, int],
    shape: tuple[int, ...],
) -> np.ndarray:
    """Return the cover, from 0 to 1, of icicles in a patch whose corner is at ``origin``."""
    cover = np.zeros(shape, np.uint8)
    longest, lean = rng.uniform(2.5, 5.5) * radius, rng.uniform(-0.15, 0.15)
    places = np.arange(start + 2 * radius, end - 2 * radius, 1.7 * radius)
    for root in conductor.points(places + rng.normal(0, 0.35 * radius, len(places)), radius / 2):
        length, half = longest * rng.uniform(0.3, 1), radius * rng.uniform(0.2, 0.38)
        corners = root - origin + np.array([(-half, 0), (half, 0), (lean * length, length)])
        fixed = np.round(corners * 2**_SHIFT).astype(np.int32)
        cv2.fillConvexPoly(cover, fixed, (255,), cv2.LINE_AA, _SHIFT)
    return cover / 255
