"""Upstream fault: mmcv-lite has no ``mmcv._ext``, yet MMDetection imports it everywhere.

The operators that icedet's models use come from torchvision, which compiles them for CPU and CUDA.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    from torchvision.ops import nms

    grown = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], 1) if offset else boxes
    return nms(grown.float(), scores.float(), iou_threshold)


class _Extension(ModuleType):
    """Stands in for ``mmcv._ext``. An operator that it lacks fails when called, by name."""

    nms = staticmethod(_nms)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(
                f"The operator mmcv._ext.{name} is not in mmcv-lite, and icedet does not supply "
                "it. Replace mmcv-lite with a compiled mmcv 2.0.1 to use this model."
            )

        return missing


def supply_extension() -> None:
    """Install the stand-in, unless a compiled mmcv is present."""
    if importlib.util.find_spec("mmcv._ext") is not None:
        return
    extension = _Extension("mmcv._ext")
    extension.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", None)
    sys.modules["mmcv._ext"] = extension
