"""The one metric: COCO's mAP with no cap on boxes, and precision and recall at the best F1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from icedet.core.detections import Detections
from icedet.core.errors import IcedetError
from icedet.core.terminal import console, print_table
from icedet.data.labels import Sample
from icedet.evaluation.matching import IOU_THRESHOLDS, Matches, match

METRICS_FORMAT = 1
RECALL_LEVELS = np.linspace(0, 1, 101)
#: The scores in ``metrics.json`` and their headings, in the order of the papers' tables.
SCORES = {"precision": "P", "recall": "R", "f1": "F1", "mAP50": "mAP50", "mAP50_95": "mAP50-95"}


def evaluate(
    samples: Sequence[Sample], predictions: Sequence[Detections], classes: Sequence[str]
) -> "Evaluation":
    """Score one ``Detections`` per sample, both in source pixels and of the same classes."""
    if not samples:
        raise IcedetError("There are no images to score. Choose a split that has some.")
    if len(samples) != len(predictions):
        raise ValueError(f"{len(predictions)} predictions for {len(samples)} images")
    for part in predictions:
        if part.class_names != tuple(classes):
            raise IcedetError(
                f"The model's classes are {list(part.class_names)} but the data's are "
                f"{list(classes)}. Score it on labels of its own classes."
            )
    return Evaluation(match(samples, predictions), classes, len(samples))


class _Ranking:
    """One class's detections, best first, with the places of the right and the ignored ones."""

    def __init__(self, matches: Matches, label: int) -> None:
        rows = np.flatnonzero(matches.found.labels == label)
        self.scores = matches.scores[rows]
        self.images = matches.found.images[rows]
        self.object_images = matches.truth.images[matches.truth.labels == label]
        self.right = [np.flatnonzero(flags[rows]) for flags in matches.right]
        self.ignored = [np.flatnonzero(flags[rows]) for flags in matches.ignored]

    def pr_curves(self, image_counts: np.ndarray) -> np.ndarray:
        """Return (T, 101) the best precision at each recall level or beyond."""
        curves = np.full((len(IOU_THRESHOLDS), len(RECALL_LEVELS)), np.nan)
        objects = image_counts[self.object_images].sum()
        if not objects:
            return curves
        counts = image_counts[self.images]
        seen = np.cumsum(counts)
        for curve, right, ignored in zip(curves, self.right, self.ignored, strict=True):
            hits, counted = np.cumsum(counts[right]), seen[right]
            if len(ignored):
                counted -= np.append(0, np.cumsum(counts[ignored]))[np.searchsorted(ignored, right)]
            precision = np.append(hits / np.maximum(counted, 1), 0)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            curve[:] = envelope[np.searchsorted(hits / objects, RECALL_LEVELS)]
        return curves

    def precision_recall(self, thresholds: np.ndarray) -> np.ndarray:
        """Return (2, len(thresholds)) at IoU 0.5. Finding nothing has a precision of 0."""
        if not len(self.object_images):
            return np.full((2, len(thresholds)), np.nan)
        kept = np.searchsorted(-self.scores, -thresholds, side="right")
        hits = np.searchsorted(self.right[0], kept)
        counted = kept - np.searchsorted(self.ignored[0], kept)
        return np.stack([hits / np.maximum(counted, 1), hits / len(self.object_images)])


class Evaluation:
    """One model's scores on one split. Classes without labels are NaN and left out of means.

    Attributes:
        classes: The C class names.
        image_count: Images in the split.
        objects: (C,) labelled objects, without crowd regions.
        pr_curves: (C, T, 101) precision at ``IOU_THRESHOLDS`` and ``RECALL_LEVELS``.
        score_thr: The one threshold, for all classes, of the best F1; ``None`` if no detection
            is right.
        protocol: How the scores came about. Callers add what they know, such as the split.
    """

    def __init__(self, matches: Matches, classes: Sequence[str], image_count: int) -> None:
        self.classes = tuple(classes)
        self.image_count = image_count
        self.objects = np.bincount(matches.truth.labels, minlength=len(classes))
        self._matches = matches
        self._rankings = [_Ranking(matches, label) for label in range(len(classes))]
        self.pr_curves = self._pr_curves(np.ones(image_count, np.int64))
        self.score_thr = self._best_threshold()
        self.protocol: dict[str, Any] = {
            "metric": "COCO box AP at 101 recall levels, averaged over classes with labels",
            "iou_thresholds": IOU_THRESHOLDS.round(2).tolist(),
            "max_detections": None,
            "precision_recall": "class means at IoU 0.5 and score_thr, which maximises f1",
            "images": self.image_count,
            "objects": int(self.objects.sum()),
            "detections": len(matches.scores),
        }

    def resampled_map(self, image_counts: np.ndarray) -> tuple[float, float]:
        """Return mAP50 and mAP50-95 as if image i stood ``image_counts[i]`` times in the split."""
        average_precision = _class_mean(self._pr_curves(image_counts).mean(2))
        return float(average_precision[0]), float(average_precision.mean())

    def mean_pr_curve(self) -> np.ndarray:
        """Return (101,) precision at IoU 0.5 over ``RECALL_LEVELS``. Its mean is mAP50."""
        return _class_mean(self.pr_curves[:, 0])

    def confusion_matrix(self) -> np.ndarray:
        """Return (C + 1, C + 1) counts at ``score_thr`` and IoU 0.5.

        Rows are labels and columns detections. The last row holds detections of nothing, and
        the last column objects that were missed.
        """
        matches = self._matches
        kept = (matches.scores >= (self.score_thr or 0)) & ~matches.ignored[0]
        matrix = np.zeros((len(self.classes) + 1,) * 2, np.int64)
        np.add.at(matrix, (matches.claimed[kept], matches.found.labels[kept]), 1)
        matrix[:-1, -1] = self.objects - matrix[:-1].sum(1)
        return matrix

    def summary(self) -> dict[str, Any]:
        """Return the content of ``metrics.json``: fractions, and ``None`` where undefined."""
        at_best = self._precision_recall(np.array([self.score_thr or 0], np.float32))[..., 0]
        average_precision = self.pr_curves.mean(2)
        per_class = {
            name: _scores(average_precision[label], *at_best[label]) | {"objects": int(objects)}
            for label, (name, objects) in enumerate(zip(self.classes, self.objects, strict=True))
        }
        return {
            **_scores(_class_mean(average_precision), *_class_mean(at_best)),
            "score_thr": self.score_thr,
            "per_class": per_class,
            "protocol": dict(self.protocol),
            "format_version": METRICS_FORMAT,
        }

    def print(self) -> None:
        """Print the scores of all classes together, then of each."""
        summary = self.summary()
        overall = summary | {"objects": self.objects.sum()}
        print_table(
            ["class", "objects", *SCORES.values()],
            (
                [name, row["objects"], *(_fraction(row[key]) for key in SCORES)]
                for name, row in [("all", overall), *summary["per_class"].items()]
            ),
        )
        if not self.objects.any():
            console.print("These images have no labelled objects, so the scores say nothing.")
        elif self.score_thr is not None:
            console.print(f"P, R and F1 are at a score threshold of {self.score_thr:.3f}.")

    def _pr_curves(self, image_counts: np.ndarray) -> np.ndarray:
        return np.stack([ranking.pr_curves(image_counts) for ranking in self._rankings])

    def _precision_recall(self, thresholds: np.ndarray) -> np.ndarray:
        return np.stack([ranking.precision_recall(thresholds) for ranking in self._rankings])

    def _best_threshold(self) -> float | None:
        """F1 can only peak at a right detection. The threshold is set halfway from there to the
        next lower score, so that rounding does not change which detections pass."""
        scores = self._matches.scores
        candidates = scores[self._matches.right[0]]
        if not len(candidates):
            return None
        labelled = [ranking for ranking in self._rankings if len(ranking.object_images)]
        means = sum(ranking.precision_recall(candidates) for ranking in labelled) / len(labelled)
        best = candidates[np.argmax(_f1(*np.asarray(means)))]
        lower = scores[scores < best][:1]
        if not len(lower):
            return float(best)
        return float(max((best + lower[0]) / 2, np.nextafter(lower[0], best)))


def _class_mean(values: np.ndarray) -> np.ndarray:
    """Average (C, K) over the classes that have labels; zeros if none has."""
    labelled = values[~np.isnan(values[:, 0])]
    return labelled.sum(0) / max(len(labelled), 1)


def _f1(precision: Any, recall: Any) -> Any:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def _scores(average_precision: np.ndarray, precision: float, recall: float) -> dict[str, Any]:
    scores = {
        "mAP50": average_precision[0],
        "mAP50_95": average_precision.mean(),
        "precision": precision,
        "recall": recall,
        "f1": _f1(precision, recall),
    }
    return {key: None if np.isnan(value) else float(value) for key, value in scores.items()}


def _fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
