"""Several models' runs on one split, reduced to a row each."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from icedet.core.detections import Detections
from icedet.data.labels import Sample
from icedet.evaluation.bootstrap import Difference, paired_difference, resample
from icedet.evaluation.metric import SCORES, Evaluation

MAP_KEYS = ("mAP50", "mAP50_95")


@dataclass(eq=False)
class Run:
    """One model trained with one seed.

    Attributes:
        predictions: By sample index, for the images that a report shows.
        facts: ``train_seconds``, ``epochs``, ``pretrained`` and ``hardware``.
    """

    seed: int
    evaluation: Evaluation
    predictions: dict[int, Detections]
    history: list[dict[str, Any]]
    facts: dict[str, Any]

    @cached_property
    def scores(self) -> dict[str, float | None]:
        """Return the keys of ``metrics.json``, with ``<key>/<class>`` for those of a class."""
        summary = self.evaluation.summary()
        overall = {key: summary[key] for key in (*SCORES, "score_thr")}
        classes = summary["per_class"].items()
        return overall | {f"{key}/{name}": row[key] for key in SCORES for name, row in classes}


@dataclass(eq=False)
class Model:
    """One config's finished runs, its ``parameters``, ``gflops``, ``latency_ms`` and ``fps``,
    and what went wrong with it."""

    name: str
    runs: list[Run]
    cost: dict[str, Any] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Comparison:
    """The models, the samples that scored them, and the rules they met, as sentences."""

    title: str
    models: list[Model]
    baseline: str
    samples: Sequence[Sample]
    classes: tuple[str, ...]
    protocol: list[str]

    @property
    def finished(self) -> list[Model]:
        return [model for model in self.models if model.runs]

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """Return each other model's gain over the baseline; none if the baseline has no run."""
        runs = {model.name: [run.evaluation for run in model.runs] for model in self.finished}
        if self.baseline not in runs or len(runs) == 1:
            return {}
        baseline = resample(runs.pop(self.baseline))
        return {
            name: dict(zip(MAP_KEYS, paired_difference(resample(own), baseline), strict=True))
            for name, own in runs.items()
        }

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of ``results.csv``: means over seeds, and ``std_<key>`` beside them."""
        return [self._row(model) for model in self.models]

    def _row(self, model: Model) -> dict[str, Any]:
        row: dict[str, Any] = {"model": model.name, "seeds": len(model.runs)}
        spreads = {}
        if model.runs:
            row["pretrained"] = any(run.facts["pretrained"] for run in model.runs)
            for key in model.runs[0].scores:
                values = [score for run in model.runs if (score := run.scores[key]) is not None]
                row[key] = statistics.fmean(values) if values else None
                spreads[f"std_{key}"] = statistics.stdev(values) if len(values) > 1 else None
            for key in ("train_seconds", "epochs"):
                row[key] = statistics.fmean(run.facts[key] for run in model.runs)
        row |= {key: model.cost.get(key) for key in ("parameters", "gflops", "latency_ms", "fps")}
        row["baseline"] = self.baseline
        for key in MAP_KEYS:
            gain = self.differences.get(model.name, {}).get(key)
            row[f"gain_{key}"] = gain and gain.mean
            row[f"gain_{key}_low"], row[f"gain_{key}_high"] = gain and gain.low, gain and gain.high
        return row | spreads | {"error": "; ".join(model.errors) or None}
