"""Find sea-ice floes in satellite scenes and ice on power lines in drone imagery."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import os

    from icedet.inference.predictor import Predictor

__version__ = "0.2.0"


def load(model: str | os.PathLike[str], **options: Any) -> Predictor:
    """Open a checkpoint, an export or a shipped model (``"floes"``) for prediction.

    Args:
        model: A path, or a shipped model's name.
        **options: Passed to :class:`icedet.inference.predictor.Predictor`.
    """
    from icedet.inference.predictor import Predictor

    return Predictor(model, **options)
