"""Similarities of xyxy boxes. Arguments broadcast, and no value is clamped to [-1, 1]."""

import math

import torch
from torch import Tensor

EPS = 1e-7


class _Boxes:
    """Named views of (..., 4) xyxy boxes, in float32 or better."""

    def __init__(self, boxes: Tensor) -> None:
        precise = boxes.to(torch.promote_types(boxes.dtype, torch.float32))
        self.left, self.top, self.right, self.bottom = precise.unbind(-1)
        self.x, self.y = (self.left + self.right) / 2, (self.top + self.bottom) / 2
        self.width = (self.right - self.left).clamp(min=EPS)
        self.height = (self.bottom - self.top).clamp(min=EPS)

    def scaled(self, ratio: float) -> "_Boxes":
        dx, dy = self.width * (ratio / 2), self.height * (ratio / 2)
        return _Boxes(torch.stack([self.x - dx, self.y - dy, self.x + dx, self.y + dy], -1))


def _iou(a: _Boxes, b: _Boxes) -> Tensor:
    # In older torch, clamp passes a gradient at 0, which is huge between boxes without area.
    width = (torch.minimum(a.right, b.right) - torch.maximum(a.left, b.left)).relu()
    height = (torch.minimum(a.bottom, b.bottom) - torch.maximum(a.top, b.top)).relu()
    shared = width * height
    return shared / (a.width * a.height + b.width * b.height - shared + EPS)


def _squared_diagonal(a: _Boxes, b: _Boxes) -> Tensor:
    width = torch.maximum(a.right, b.right) - torch.minimum(a.left, b.left)
    height = torch.maximum(a.bottom, b.bottom) - torch.minimum(a.top, b.top)
    return width**2 + height**2 + EPS


def ciou(pred: Tensor, target: Tensor, inner_ratio: float = 1.0) -> Tensor:
    """Return CIoU, or Inner-CIoU (Zhang et al., 2023) if ``inner_ratio`` is not 1.

    Inner-CIoU takes its IoU term from both boxes scaled about their centres, and its penalties
    from the unscaled boxes. HCDFI's equation 9 omits the clamp of the overlap's sides at 0, which
    would give diagonally separate boxes an IoU above 1.
    """
    a, b = _Boxes(pred), _Boxes(target)
    iou = _iou(a, b)
    distance = ((a.x - b.x) ** 2 + (a.y - b.y) ** 2) / _squared_diagonal(a, b)
    aspect = 4 / math.pi**2 * (torch.atan(b.width / b.height) - torch.atan(a.width / a.height)) ** 2
    alpha = (aspect / (1 - iou + aspect + EPS)).detach()
    if inner_ratio != 1:
        iou = _iou(a.scaled(inner_ratio), b.scaled(inner_ratio))
    return iou - distance - alpha * aspect


def shape_iou(pred: Tensor, target: Tensor, scale: float = 1.0) -> Tensor:
    """Return Shape-IoU (Zhang and Zhang, 2023).

    The weights are crossed, so errors along the target's short side cost most: for a 40 x 10
    target and ``scale=1``, horizontal errors weigh 0.4 and vertical ones 1.6.
    """
    a, b = _Boxes(pred), _Boxes(target)
    vertical = 2 * torch.sigmoid(scale * (b.width / b.height).log())  # 2 W^s / (W^s + H^s)
    horizontal = 2 - vertical
    distance = horizontal * (a.x - b.x) ** 2 + vertical * (a.y - b.y) ** 2
    width_error = horizontal * (a.width - b.width).abs() / torch.maximum(a.width, b.width)
    height_error = vertical * (a.height - b.height).abs() / torch.maximum(a.height, b.height)
    shape = (1 - torch.exp(-width_error)) ** 4 + (1 - torch.exp(-height_error)) ** 4
    return _iou(a, b) - distance / _squared_diagonal(a, b) - shape / 2
