"""Decoded images, kept in memory up to a budget."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any

import numpy as np
import psutil

MAX_WORKERS = 8


def default_budget_gb() -> float:
    """A quarter of the memory that is free, and at most 4 GB."""
    return min(4.0, psutil.virtual_memory().available / 4e9)


class ArrayCache:
    """Keeps the first arrays that fit and evicts none, which suits uniformly random reads."""

    def __init__(self, budget_bytes: float) -> None:
        self.budget_bytes = budget_bytes
        self.used_bytes = 0
        self.full = False
        self._arrays: dict[Hashable, np.ndarray] = {}
        self._lock = Lock()

    def get(self, key: Hashable, load: Callable[[], np.ndarray]) -> np.ndarray:
        """Return the array under ``key``, which the caller must not change."""
        if key in self._arrays:
            return self._arrays[key]
        array = load()
        with self._lock:
            self.full = self.full or self.used_bytes + array.nbytes > self.budget_bytes
            if not self.full:
                self._arrays[key] = array
                self.used_bytes += array.nbytes
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker starts empty, with its share of the budget."""
        return type(self), (self.budget_bytes / MAX_WORKERS,)
