"""The order of samples: reproducible in training, batched by shape in validation."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from icedet.core.letterbox import padded_size
from icedet.registry import DATA_SAMPLERS

MAX_BATCH_PIXELS = 16 * 640 * 640


class Draw(NamedTuple):
    """One training sample. It holds all that augmentation depends on, so workers have no state.

    Attributes:
        image: Index into the data set.
        entropy: Seeds the sample's augmentation: the run's seed, the epoch, the position in it.
        mix: Whether mosaic, mixup and copy-paste are still on.
    """

    image: int
    entropy: tuple[int, int, int]
    mix: bool = True


@DATA_SAMPLERS.register_module()
class DrawSampler(Sampler[Draw]):
    """Shuffles by seed and epoch. Repeats fill the last batch, so all batches have one shape."""

    def __init__(self, dataset: Any, batch_size: int, seed: int | None = None) -> None:
        self.rank, self.world_size = get_dist_info()
        self.count = len(dataset)
        self.total = self.count + -self.count % (batch_size * self.world_size)
        self.seed = seed or 0
        self.epoch = 0
        self.mix = True

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.total // self.world_size

    def __iter__(self) -> Iterator[Draw]:
        order = np.random.default_rng([self.seed, self.epoch]).permutation(self.count)
        images = np.resize(order, self.total).tolist()
        for position in range(self.rank, self.total, self.world_size):
            yield Draw(images[position], (self.seed, self.epoch, position + 1), self.mix)


@DATA_SAMPLERS.register_module()
class ShapeBatchSampler(Sampler[list[int]]):
    """Batches images of equal input shape, so that no result depends on its neighbours.

    Ranks share out whole batches, and so compute exactly what one process would.
    """

    def __init__(self, sampler: Any, batch_size: int, pad_multiple: int) -> None:
        by_shape = defaultdict(list)
        for index in range(len(sampler.dataset)):
            width, height = sampler.dataset.image_size(index)
            by_shape[padded_size(width, height, pad_multiple)].append(index)
        batches = []
        for (width, height), indices in by_shape.items():
            step = max(1, min(batch_size, MAX_BATCH_PIXELS // (width * height)))
            batches += [indices[start : start + step] for start in range(0, len(indices), step)]
        rank, world_size = get_dist_info()
        self.batches = list(itertools.islice(batches, rank, None, world_size))

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)
