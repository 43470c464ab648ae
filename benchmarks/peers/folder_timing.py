"""The stopwatch that both products' Python interfaces are timed with."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path

WARM_UP_IMAGES = 16


def time_folders(
    ways: dict[str, Callable[[Path], Iterable[int]]], folders: list[str]
) -> dict[str, dict[str, dict[str, float]]]:
    """Time each way of counting the boxes in a folder's images, by folder name and way."""
    figures: dict[str, dict[str, dict[str, float]]] = {}
    for folder in map(Path, folders):
        for name, way in ways.items():
            list(zip(range(WARM_UP_IMAGES), way(folder), strict=False))
            times = []
            for _ in range(5 if folder.name == "1" else 1):
                start = time.perf_counter()
                boxes = list(way(folder))
                times.append(time.perf_counter() - start)
            seconds = statistics.median(times)
            figures.setdefault(folder.name, {})[name] = {
                "seconds": seconds,
                "images_per_s": len(boxes) / seconds,
                "boxes_per_image": statistics.mean(boxes),
            }
    return figures
