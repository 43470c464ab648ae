"""Upstream fault: MMDetection's grid of points calls ``torch.meshgrid`` without ``indexing``.

torch warns of that in every run, and says that it will refuse it.
"""

import torch
from torch import Tensor


def _meshgrid(_: object, x: Tensor, y: Tensor, row_major: bool = True) -> tuple[Tensor, Tensor]:
    rows, columns = (grid.reshape(-1) for grid in torch.meshgrid(y, x, indexing="ij"))
    return (columns, rows) if row_major else (rows, columns)


def name_grid_order() -> None:
    from mmdet.models.task_modules import MlvlPointGenerator

    MlvlPointGenerator._meshgrid = _meshgrid
