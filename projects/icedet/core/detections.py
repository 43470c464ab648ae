"""The one result type that passes between all stages after the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

Rings = list[np.ndarray]
Tracer = Callable[[np.ndarray], Rings]
"""Gives the rings of the rows that it is asked for."""


class _OnFirstUse:
    """A field that may be given as a :data:`Tracer`, which is called when it is first read."""

    def __get__(self, owner: Any, kind: Any = None) -> Rings | None:
        if owner is None:
            return None
        if callable(rings := owner.__dict__["outlines"]):
            rings = owner.__dict__["outlines"] = rings(np.arange(len(owner)))
        return rings

    def __set__(self, owner: Any, rings: Rings | Tracer | None) -> None:
        owner.__dict__["outlines"] = rings


@dataclass(eq=False)
class Detections:
    """The objects found in one image.

    Attributes:
        boxes: (N, 4) float32 x1, y1, x2, y2 in source pixels. Pixel (0, 0) spans 0 to 1.
        scores: (N,) float32 between 0 and 1.
        labels: (N,) int64 indices into ``class_names``.
        class_names: Every class that the model knows.
        outlines: From models that give them, one (K, 2) float32 ring of x, y per box.
            They are traced when first read.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...]
    outlines: _OnFirstUse = _OnFirstUse()

    def __post_init__(self) -> None:
        self.boxes = np.asarray(self.boxes, np.float32).reshape(-1, 4)
        self.scores = np.asarray(self.scores, np.float32)
        self.labels = np.asarray(self.labels, np.int64)
        self.class_names = tuple(self.class_names)

    @classmethod
    def empty(cls, class_names: Sequence[str]) -> Self:
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0), tuple(class_names))

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> Self:
        """Join one or more results of the same model."""
        outlined = [(part._rings, len(part)) for part in parts if part._rings is not None]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
            parts[0].class_names,
            partial(_joined, outlined) if outlined else None,
        )

    @property
    def _rings(self) -> Rings | Tracer | None:
        return self.__dict__["outlines"]

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Self:
        """Select by integer, slice, index array or boolean mask."""
        rows, rings = np.atleast_1d(np.arange(len(self))[index]), self._rings
        if rings is not None:
            rings = partial(_selected, rings, rows) if callable(rings) else _take(rings, rows)
        return type(self)(
            self.boxes[rows], self.scores[rows], self.labels[rows], self.class_names, rings
        )

    def transformed(
        self, scale: tuple[float, float] = (1, 1), offset: tuple[float, float] = (0, 0)
    ) -> Self:
        """Return a copy with every (x, y) moved to ``(x, y) * scale + offset``."""
        factor, shift = np.array(scale, np.float32), np.array(offset, np.float32)
        boxes = self.boxes.reshape(-1, 2) * factor + shift
        rings = None if self._rings is None else partial(_moved, self._rings, factor, shift)
        return type(self)(boxes, self.scores, self.labels, self.class_names, rings)


def _take(rings: Rings | Tracer, rows: np.ndarray) -> Rings:
    if callable(rings):
        return rings(rows)
    return [rings[row] for row in rows.tolist()]


def _selected(rings: Tracer, kept: np.ndarray, rows: np.ndarray) -> Rings:
    return rings(kept[rows])


def _moved(rings: Rings | Tracer, factor: np.ndarray, shift: np.ndarray, rows: np.ndarray) -> Rings:
    return [ring * factor + shift for ring in _take(rings, rows)]


def _joined(parts: list[tuple[Rings | Tracer, int]], rows: np.ndarray) -> Rings:
    starts = np.cumsum([0, *(count for _, count in parts)])
    owners = starts.searchsorted(rows, side="right") - 1
    taken = {
        owner: iter(_take(parts[owner][0], rows[owners == owner] - starts[owner]))
        for owner in np.unique(owners).tolist()
    }
    return [next(taken[owner]) for owner in owners.tolist()]
