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

Size2d = int | tuple[int, int]


def _nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    from torchvision.ops import nms

    grown = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], 1) if offset else boxes
    return nms(grown.float(), scores.float(), iou_threshold)


def _precise(tensor: Tensor) -> Tensor:
    """Widen half precision, which torchvision's CPU kernels lack."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _roi_align(
    input: Tensor,
    rois: Tensor,
    output_size: Size2d,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    from torchvision.ops import roi_align

    if pool_mode != "avg":
        _refuse(f"roi_align_forward with pool_mode={pool_mode!r}")
    features = _precise(input)
    pooled = roi_align(
        features, rois.to(features), output_size, spatial_scale, sampling_ratio, aligned
    )
    return pooled.to(input.dtype)


def _modulated_deform_conv2d(
    input: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size2d = 1,
    padding: Size2d = 0,
    dilation: Size2d = 1,
    groups: int = 1,
    deform_groups: int = 1,
) -> Tensor:
    """torchvision reads both numbers of groups from the shapes."""
    from torchvision.ops import deform_conv2d

    features = _precise(input)
    bias, mask = (None if part is None else part.to(features) for part in (bias, mask))
    offset, weight = offset.to(features), weight.to(features)
    return deform_conv2d(features, offset, weight, bias, stride, padding, dilation, mask)


def _deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    stride: Size2d = 1,
    padding: Size2d = 0,
    dilation: Size2d = 1,
    groups: int = 1,
    deform_groups: int = 1,
    bias: bool = False,
    im2col_step: int = 32,
) -> Tensor:
    return _modulated_deform_conv2d(input, offset, None, weight, None, stride, padding, dilation)


def _sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Take (N, C) logits and (N,) labels, C being background. ``FocalLoss`` calls it on CUDA."""
    from torchvision.ops import sigmoid_focal_loss

    logits = _precise(input)
    one_hot = (target[:, None] == torch.arange(logits.shape[1], device=target.device)).to(logits)
    loss = sigmoid_focal_loss(logits, one_hot, alpha, gamma)
    if weight is not None:
        loss = loss * torch.cat([weight, weight.new_ones(1)])[target, None]
    if reduction == "none":
        return loss
    return loss.sum() / (len(logits) if reduction == "mean" else 1)


# mmcv wraps these in autograd functions of its own. torchvision's are differentiable as they
# stand, so each replaces the whole wrapper, under every name that upstream has bound it to.
_FUNCTIONS: dict[Callable[..., Tensor], tuple[str, ...]] = {
    _roi_align: (
        "mmcv.ops:roi_align",
        "mmcv.ops.roi_align:roi_align",
        "mmdet.structures.mask.structures:roi_align",
    ),
    _deform_conv2d: (
        "mmcv.ops:deform_conv2d",
        "mmcv.ops.deform_conv:deform_conv2d",
        "mmdet.models.dense_heads.tood_head:deform_conv2d",
    ),
    _modulated_deform_conv2d: (
        "mmcv.ops:modulated_deform_conv2d",
        "mmcv.ops.modulated_deform_conv:modulated_deform_conv2d",
    ),
    _sigmoid_focal_loss: (
        "mmcv.ops:sigmoid_focal_loss",
        "mmcv.ops.focal_loss:sigmoid_focal_loss",
        "mmdet.models.losses.focal_loss:_sigmoid_focal_loss",
    ),
}


def _refuse(operator: str) -> NoReturn:
    raise NotImplementedError(
        f"The operator mmcv._ext.{operator} is not in mmcv-lite, and icedet does not supply "
        "it. Replace mmcv-lite with a compiled mmcv 2.0.1 to use this model."
    )


class _Extension(ModuleType):
    """Stands in for ``mmcv._ext``. An operator that it lacks fails when called, by name."""

    nms = staticmethod(_nms)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            _refuse(name)

        return missing


def supply_extension() -> None:
    """Install the stand-in, unless a compiled mmcv is present."""
    if importlib.util.find_spec("mmcv._ext") is not None:
        return
    extension = _Extension("mmcv._ext")
    extension.__spec__ = importlib.machinery.ModuleSpec("mmcv._ext", None)
    sys.modules["mmcv._ext"] = extension


def supply_functions() -> None:
    """Bind the differentiable operators once upstream is imported, unless mmcv is compiled."""
    if not isinstance(sys.modules.get("mmcv._ext"), _Extension):
        return
    for function, bindings in _FUNCTIONS.items():
        for binding in bindings:
            module, name = binding.split(":")
            setattr(importlib.import_module(module), name, function)
