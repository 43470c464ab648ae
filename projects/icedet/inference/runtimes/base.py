"""What the predictor gives a runtime and what it gets back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from icedet.inference.info import INPUTS, ModelInfo

GPU_BATCH_SIZE = 16
MOST_WORKERS = 8  # Beyond this, Python's share of each image is the limit.


@dataclass
class Batch:
    """Letterboxed images of one shape.

    Attributes:
        images: (B, H, W, C) uint8, as ``ModelInfo.bands`` gives them.
        scales: (B, 2) float32 factors from source to input pixels, x then y.
        sizes: Each source's (width, height).
        score_thr: Candidates under it need not be decoded.
    """

    images: np.ndarray
    scales: np.ndarray
    sizes: list[tuple[int, int]]
    score_thr: float

    def feeds(self, kind: str) -> dict[str, np.ndarray]:
        """Return the inputs of an exported graph, by name."""
        values = (self.images, self.scales, np.array([self.score_thr], np.float32))
        return dict(zip(INPUTS[kind], values, strict=False))

    def fitted_size(self, index: int) -> tuple[int, int]:
        """Return the (width, height) of an input without its padding."""
        (width, height), (scale_x, scale_y) = self.sizes[index], self.scales[index].tolist()
        return round(width * scale_x), round(height * scale_y)


class Runtime(ABC):
    """Runs one model. ``run`` may be called from several threads at once.

    Attributes:
        name: As ``--runtime`` spells it.
        device: ``cpu`` or ``cuda:N``.
        precision: Of the network. Decoding is always in float32.
        batch_size: Images worth stacking.
        batches_after: How long a stream must be before stacking pays. If not 0, a batch of
            each size has to be compiled, so only full ones are stacked.
        workers: Threads worth calling ``run`` from.
    """

    info: ModelInfo
    name: str
    device: str = "cpu"
    precision: str = "float32"
    batch_size: int = 1
    batches_after: int = 0
    workers: int = 2

    @abstractmethod
    def run(self, batch: Batch, overlapped: bool = False) -> list[np.ndarray]:
        """Return the model's outputs, which the caller may keep.

        Args:
            batch: The input.
            overlapped: Other threads are calling too, so this call should take only its share
                of the cores.

        Returns:
            ``dense``: boxes (K, 4), scores (K, C) and image indices (K,). ``maps``: (B, K, H, W).
            ``other``: boxes (K, 4), scores (K,), labels (K,) and image indices (K,).
        """

    def __str__(self) -> str:
        return f"{self.name} on {self.device}, {'int8' if self.info.int8 else self.precision}"
