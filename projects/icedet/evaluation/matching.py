"""Which detection claims which label, by COCO's rules.

COCO's tools fill a detections x labels table per image, which a scene of 20,000 floes does not
fit. Here only overlapping pairs are listed, so time and memory grow with the number of boxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from icedet.core.detections import Detections
from icedet.data.labels import Sample

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True, eq=False)
class Boxes:
    """The labels or the detections of a whole split: each one's image index and class."""

    images: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Matches:
    """A split's N detections, best score first, matched at each of the T IoU thresholds.

    Attributes:
        truth: The labelled objects, without crowd regions.
        found: The detections.
        scores: (N,) in falling order.
        right: (T, N) bool, the true positives.
        ignored: (T, N) bool, detections that claim no object but lie in a crowd region.
        claimed: (N,) the class of the object that a detection claims at IoU 0.5, or else of an
            object of any class that it overlaps as much and no other claims; -1 for none.
    """

    truth: Boxes
    found: Boxes
    scores: np.ndarray
    right: np.ndarray
    ignored: np.ndarray
    claimed: np.ndarray


def match(samples: Sequence[Sample], predictions: Sequence[Detections]) -> Matches:
    """Let each detection in turn claim the free object of its class that it overlaps most."""
    crowds = [np.zeros(len(s.boxes), bool) if s.crowd is None else s.crowd for s in samples]
    crowd = np.concatenate(crowds).astype(bool)
    truth, found = _gather(samples), _gather(predictions)
    scores = np.concatenate([part.scores for part in predictions])
    order = np.argsort(-scores, kind="stable")
    found = Boxes(found.images[order], found.labels[order])

    pairs, first_row, first_column = [], 0, 0
    for sample, part, flags in zip(samples, predictions, crowds, strict=True):
        rows, columns, overlaps = _overlapping(part.boxes, sample.boxes, flags)
        pairs.append((rows + first_row, columns + first_column, overlaps))
        first_row, first_column = first_row + len(part), first_column + len(flags)
    rows, columns, overlaps = map(np.concatenate, zip(*pairs, strict=True))
    rows = np.argsort(order)[rows]
    same_class = found.labels[rows] == truth.labels[columns]
    # Of labels that overlap a detection equally, COCO takes the last.
    turn = np.lexsort((-columns, -overlaps, rows, ~same_class))
    rows, columns, overlaps, same_class = (a[turn] for a in (rows, columns, overlaps, same_class))
    in_crowd = crowd[columns]

    right = np.zeros((len(IOU_THRESHOLDS), len(scores)), bool)
    ignored = np.zeros_like(right)
    for level, threshold in enumerate(IOU_THRESHOLDS):
        close = same_class & (overlaps >= threshold)
        right[level] = _claim(rows[close & ~in_crowd], columns[close & ~in_crowd], len(scores)) >= 0
        ignored[level, rows[close & in_crowd]] = True
    claims = _claim(rows[~in_crowd], columns[~in_crowd], len(scores))
    return Matches(
        truth=Boxes(truth.images[~crowd], truth.labels[~crowd]),
        found=found,
        scores=scores[order],
        right=right,
        ignored=ignored & ~right,
        claimed=np.append(truth.labels, -1)[claims],
    )


def _gather(parts: Sequence[Sample] | Sequence[Detections]) -> Boxes:
    images = np.repeat(np.arange(len(parts)), [len(part.labels) for part in parts])
    return Boxes(images, np.concatenate([part.labels for part in parts]).astype(np.int64))


def _overlapping(
    detected: np.ndarray, labelled: np.ndarray, crowd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, column and overlap of each pair of xyxy boxes that overlap by 0.5 or more.

    Overlap is IoU or, with a crowd region, the share of the detection inside it. Either way a
    label that holds half of a detection holds its centre, which is what the tree is asked.
    """
    detected, labelled = detected.astype(np.float64), labelled.astype(np.float64).reshape(-1, 4)
    centres = shapely.points((detected[:, :2] + detected[:, 2:]) / 2)
    rows, columns = shapely.STRtree(shapely.box(*labelled.T)).query(centres)
    a, b = detected[rows].T, labelled[columns].T
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(min=0).prod(0)
    area_a, area_b = (a[2:] - a[:2]).prod(0), (b[2:] - b[:2]).prod(0)
    whole = np.where(crowd[columns], area_a, area_a + area_b - shared)
    overlaps = shared / np.maximum(whole, 1e-12)
    keep = overlaps >= IOU_THRESHOLDS[0]
    return rows[keep], columns[keep], overlaps[keep]


def _claim(rows: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """Take pairs in order, each row and column once. Return the column of each row, or -1.

    A pair that is the first of both its row and its column is certain to be taken, so each
    round takes all such pairs at once.
    """
    claims = np.full(count, -1)
    while len(rows):
        taken = _is_first(rows) & _is_first(columns)
        claims[rows[taken]] = columns[taken]
        free = (claims[rows] < 0) & ~np.isin(columns, columns[taken])
        rows, columns = rows[free], columns[free]
    return claims


def _is_first(values: np.ndarray) -> np.ndarray:
    places = np.arange(len(values))
    first = np.full(values.max() + 1, len(values))
    np.minimum.at(first, values, places)
    return first[values] == places
