"""Telling which detections of a video are the same object.

Trackers such as BoT-SORT and ByteTrack follow people from one frame to the next. They drop an
object that is missed in its second frame, need a new object's boxes to overlap, and know nothing
of boxes cut by the frame's edge. Ice stands still and is sampled a few times a second, so here a
track moves with the camera, plus a steady *drift*: a near conductor slides past the far ground
from which the camera's motion is measured.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from icedet.core.boxes import box_areas, pairwise_intersection, pairwise_iou
from icedet.core.detections import Detections

MEMORY_S = 10.0  # How long an object may be missed, or out of view, and keep its track.
_FRESH_S = 0.7  # How long a track counts as just seen, at least.
_EDGE_SHARE = 0.008  # Of the frame's longest side, as are the next two.
_LEAST_DRIFT_PER_S = 0.03
_MOST_DRIFT_PER_S = 1.0
_LEAST_AFFINITY = 0.25


def touching_edges(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """Tell for each side of (N, 4) boxes whether the frame's edge cuts it."""
    margin = _EDGE_SHARE * max(width, height)
    return np.hstack([boxes[:, :2] < margin, boxes[:, 2:] > (width - margin, height - margin)])


@dataclass(eq=False)
class Track:
    """One object.

    Attributes:
        box: Where it was last seen, carried along with the camera. It may lie outside the frame.
        open_sides: Sides whose true place is unknown, as the frame has always cut them.
        drifts: Its last few speeds against the background, as x, y in pixels a second.
    """

    box: np.ndarray
    open_sides: np.ndarray
    label: int
    seen_s: float
    drifts: deque[np.ndarray] = field(default_factory=lambda: deque(maxlen=5))
    drift: np.ndarray | None = None

    def observe(self, box: np.ndarray, cut: np.ndarray, label: int, time_s: float) -> None:
        # A side that is cut says nothing of movement. If both sides of an axis can be trusted,
        # the one that moved less is, since detectors also make boxes grow and shrink.
        moved = np.where(cut | self.open_sides, np.inf, box - self.box).reshape(2, 2)
        shift = moved[np.abs(moved).argmin(0), (0, 1)]
        if np.isfinite(shift).all():
            self.drifts.append(shift / max(time_s - self.seen_s, 1e-3))
            self.drift = np.median(self.drifts, axis=0)
        known = self.box + np.tile(np.where(np.isfinite(shift), shift, 0), 2)
        beyond = np.hstack([known[:2] < box[:2], known[2:] > box[2:]])
        self.open_sides = cut & (self.open_sides | ~beyond)
        self.box = np.where(cut & beyond, known, box)
        self.label, self.seen_s = label, time_s


class Tracker:
    """Gives each detection its track. Memory holds only the tracks of the last ``MEMORY_S``."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._time_s = 0.0

    def update(
        self,
        detections: Detections,
        motion: np.ndarray | None,
        size: tuple[int, int],
        time_s: float,
    ) -> list[Track | None]:
        """Take the next frame's detections.

        Args:
            detections: Best first.
            motion: The (2, 3) map from the previous frame to this one; ``None`` after a cut.
            size: The frame's width and height.
            time_s: The frame's time.

        Returns:
            Each detection's track, or ``None`` for a second box on an object that has one.
        """
        step_s, self._time_s = time_s - self._time_s, time_s
        if motion is None:
            self.tracks = []
        else:
            oldest_s = time_s - max(MEMORY_S, 1.5 * step_s)
            self.tracks = [track for track in self.tracks if track.seen_s >= oldest_s]
            for track in self.tracks:
                track.box = _carried(track.box, motion)
        boxes, labels = detections.boxes.astype(float), detections.labels
        matches: dict[int, Track] = {}
        if self.tracks and len(boxes):
            ages_s = np.array([time_s - track.seen_s for track in self.tracks])
            fresh = ages_s <= max(_FRESH_S, 1.5 * step_s)
            self._match(self._overlaps(detections, size, ages_s, fresh), matches)
            self._match(self._resemblances(detections, size, ages_s) * fresh[:, None], matches)

        cuts = touching_edges(boxes, *size)
        for row, track in matches.items():
            track.observe(boxes[row], cuts[row], labels[row], time_s)
        repeats = _repeats(boxes) & (labels[:, None] == labels)
        for row in range(len(boxes)):
            if row not in matches and not repeats[row, list(matches)].any():
                matches[row] = Track(boxes[row], cuts[row], labels[row], time_s)
                self.tracks.append(matches[row])
        return [matches.get(row) for row in range(len(boxes))]

    def _match(self, affinity: np.ndarray, matches: dict[int, Track]) -> None:
        """Pair the (tracks, detections) that are still free, the most alike first."""
        pairs = np.argwhere(affinity >= _LEAST_AFFINITY)
        used = set(matches.values())
        for index, row in pairs[np.argsort(-affinity[tuple(pairs.T)], kind="stable")].tolist():
            if row not in matches and self.tracks[index] not in used:
                matches[row] = self.tracks[index]
                used.add(self.tracks[index])

    def _overlaps(
        self, detections: Detections, size: tuple[int, int], ages_s: np.ndarray, fresh: np.ndarray
    ) -> np.ndarray:
        """Score each (track, detection) by how well the track's expected box fits."""
        boxes = np.array([track.box for track in self.tracks])
        measured = [
            track.drift
            for track, recent in zip(self.tracks, fresh, strict=True)
            if recent and track.drift is not None
        ]
        usual = np.median(measured, axis=0) if measured else np.zeros(2)
        drifts = np.array([usual if t.drift is None else t.drift for t in self.tracks])
        drifts[np.hypot(*drifts.T) < _LEAST_DRIFT_PER_S * max(size)] = 0
        drifted = boxes + np.tile(drifts * ages_s[:, None], 2)
        # The drone may have stopped, so a track just seen is also looked for where it was.
        affinity = np.maximum(
            self._fit(drifted, detections, size),
            self._fit(boxes, detections, size) * np.where(fresh, 0.8, 0)[:, None],
        )
        return (affinity + fresh[:, None] * 0.3) * (affinity >= _LEAST_AFFINITY)

    def _fit(self, boxes: np.ndarray, detections: Detections, size: tuple[int, int]) -> np.ndarray:
        """Compare what the frame can show of expected boxes with the detections."""
        margin = _EDGE_SHARE * max(size) * np.array((-1, -1, 1, 1))  # Thin boxes overlap easily.
        expected = np.clip(boxes + margin, 0, size * 2)
        found = np.clip(detections.boxes + margin, 0, size * 2)
        iou = pairwise_iou(expected, found)
        smaller = np.minimum(box_areas(expected)[:, None], box_areas(found))
        inside = pairwise_intersection(expected, found) / np.maximum(smaller, 1e-9)
        entering = np.array([track.open_sides.any() for track in self.tracks])
        fit = np.maximum(iou, np.where(entering[:, None], 0.5 * inside, np.sqrt(iou) * inside**2))
        same_class = np.array([track.label for track in self.tracks])[:, None] == detections.labels
        return np.where(same_class, fit, 0.7 * iou * (iou > 0.5))

    def _resemblances(
        self, detections: Detections, size: tuple[int, int], ages_s: np.ndarray
    ) -> np.ndarray:
        """Score tracks whose drift is still unknown by shape and distance, without overlap."""
        old, new = np.array([track.box for track in self.tracks])[:, None], detections.boxes
        old_sides, new_sides = old[..., 2:] - old[..., :2], new[:, 2:] - new[:, :2]
        ratios = np.minimum(old_sides, new_sides) / np.maximum(old_sides, new_sides).clip(1e-9)
        entering = np.array([track.open_sides for track in self.tracks]).reshape(-1, 2, 2).any(1)
        alike = np.where(entering[:, None], 1, ratios).min(-1) > 0.7
        distance = np.linalg.norm((old - new).reshape(len(old), -1, 2, 2).mean(2), axis=-1)
        reach = max(size) * np.clip(_MOST_DRIFT_PER_S * ages_s, 0.02, 0.25)[:, None]
        unknown = np.array([track.drift is None for track in self.tracks])[:, None]
        same_class = np.array([track.label for track in self.tracks])[:, None] == detections.labels
        return (1 - distance / reach) * (alike & unknown & same_class)


def _carried(box: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Move a box's centre and scale its sides. Turning the corners would inflate it each time."""
    centre = motion @ np.append((box[:2] + box[2:]) / 2, 1)
    half = (box[2:] - box[:2]) / 2 * np.hypot(*motion[0, :2])
    return np.hstack([centre - half, centre + half])


def _repeats(boxes: np.ndarray) -> np.ndarray:
    """Tell for each pair of boxes whether one is a large part of the other."""
    areas = box_areas(boxes)
    smaller, larger = np.minimum.outer(areas, areas), np.maximum.outer(areas, areas)
    return (pairwise_intersection(boxes, boxes) > 0.85 * smaller) & (smaller > 0.2 * larger)
