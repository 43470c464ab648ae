"""Whether one model's lead over another is more than the luck of images and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icedet.evaluation.metric import Evaluation

RESAMPLES = 1000


@dataclass(frozen=True)
class Difference:
    """A model's score less the baseline's, with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def within_noise(self) -> bool:
        return self.low <= 0 <= self.high


def resample(runs: Sequence[Evaluation], resamples: int = RESAMPLES) -> np.ndarray:
    """Return (runs, 1 + resamples, 2) mAP50 and mAP50-95: on the split, then on redrawn ones.

    The draws depend on the number of images alone, so all models meet the same ones.
    """
    count = runs[0].image_count
    rng = np.random.default_rng(0)
    scores = []
    for draw in range(1 + resamples):
        images = rng.integers(count, size=count) if draw else np.arange(count)
        counts = np.bincount(images, minlength=count)
        scores.append([run.resampled_map(counts) for run in runs])
    return np.swapaxes(scores, 0, 1)


def paired_difference(model: np.ndarray, baseline: np.ndarray) -> list[Difference]:
    """Return the differences in mAP50 and mAP50-95 between two results of :func:`resample`.

    Images are paired. Runs are not, because one seed gives two networks nothing in common.
    """
    rng = np.random.default_rng(1)
    mean = model[:, 0].mean(0) - baseline[:, 0].mean(0)
    draws = _over_seeds(model, rng) - _over_seeds(baseline, rng)
    low, high = np.percentile(draws, [2.5, 97.5], axis=0)
    return [Difference(*map(float, row)) for row in zip(mean, low, high, strict=True)]


def _over_seeds(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Average redrawn runs for each draw of images.

    Drawing n of n runs would understate the variance of their mean by (n - 1) / n, a third at
    three seeds. Drawing n - 1 does not.
    """
    runs, draws = len(scores), np.arange(1, scores.shape[1])
    picks = rng.integers(runs, size=(max(runs - 1, 1), len(draws)))
    return scores[picks, draws].mean(0)
