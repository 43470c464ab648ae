"""``icedet test``: scoring a checkpoint or an export on labelled data."""

import copy
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from icedet.core.detections import Detections
from icedet.core.errors import IcedetError
from icedet.core.ranks import rank_and_world_size
from icedet.core.terminal import console, progress_bar
from icedet.data.labels import Sample, with_classes
from icedet.data.loading import load_labels
from icedet.data.splits import with_validation
from icedet.evaluation.metric import Evaluation, evaluate
from icedet.inference.predictor import Predictor
from icedet.inference.sharing import shared


def predict_split(
    predictor: Predictor, samples: Sequence[Sample], tile: bool = False
) -> list[Detections]:
    """Predict at validation's low threshold. Under torchrun only rank 0 gets the results."""
    predictor = copy.copy(predictor)
    predictor.score_thr, predictor.outlines = predictor.runtime.info.selection.score_thr, False
    predictor.tile = tile or predictor.gives_maps  # Tiled maps are the same maps in less memory.
    results = shared(predictor.stream, [sample.image for sample in samples])
    with progress_bar(rank_and_world_size()[0] == 0) as bar:
        return list(bar.track(results, len(samples), description="Testing"))


def load_split(data: Path, split: str | None, classes: Sequence[str]) -> tuple[str, list[Sample]]:
    """Return a split's name and its samples, labelled in the order of ``classes``.

    The default is ``val``, or the only split of a set that has just one.
    """
    label_set = with_classes(load_labels(data, keep_splits=False), classes)
    names = list(label_set.splits)
    split = split or (names[0] if len(names) == 1 and names != ["train"] else "val")
    if split == "val" and "val" not in names:
        label_set = with_validation(label_set)
    if not label_set.splits.get(split):
        raise IcedetError(
            f"{data}: has no images in a split named '{split}'. Choose from {', '.join(names)}."
        )
    return split, label_set.splits[split]


def test(
    model: str | os.PathLike[str] | Predictor,
    data: Path,
    split: str | None = None,
    out: Path | None = None,
    tile: bool = False,
    **options: Any,
) -> Evaluation | None:
    """Print a model's scores and write them, with plots, to ``out``.

    Args:
        model: Anything that :class:`Predictor` opens, or a predictor.
        data: A data set's folder or its ``data.yaml``.
        split: See :func:`load_split`.
        out: Where ``metrics.json`` and the plots go.
        tile: Tile large images as prediction does. Validation during training does not.
        **options: Passed to :class:`Predictor`.

    Returns:
        The evaluation; ``None`` on torchrun's other ranks.
    """
    predictor = model if isinstance(model, Predictor) else Predictor(model, **options)
    split, samples = load_split(Path(data), split, predictor.class_names)
    predictions = predict_split(predictor, samples, tile)
    if rank_and_world_size()[0]:
        return None
    evaluation = evaluate(samples, predictions, predictor.class_names)
    evaluation.protocol.update(split=split, runtime=str(predictor.runtime))
    evaluation.print()
    if out is not None:
        from icedet.reports.evaluation import write_evaluation

        write_evaluation(evaluation, samples, predictions, Path(out))
        console.print(f"Scores and plots of '{split}': {out}")
    return evaluation
