"""Box losses, with MMDetection's loss signature so that any head can use them."""

from typing import Any

from mmdet.models.losses.utils import weight_reduce_loss
from torch import Tensor, nn

from icedet.models.losses.overlaps import ciou, shape_iou
from icedet.registry import MODELS


class OverlapLoss(nn.Module):
    """``1 - similarity`` of paired xyxy boxes. A subclass supplies :meth:`similarity`."""

    def __init__(self, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__()
        self.reduction, self.loss_weight = reduction, loss_weight

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Compare (N, 4) boxes, under weights of shape (N,), (N, 1) or (N, 4)."""
        loss = 1 - self.similarity(pred, target)
        if weight is not None and weight.dim() > loss.dim():
            weight = weight.mean(-1)
        reduction = reduction_override or self.reduction
        if reduction == "mean" and not loss.numel():
            return loss.sum()
        return self.loss_weight * weight_reduce_loss(loss, weight, reduction, avg_factor)


@MODELS.register_module()
class CIoULoss(OverlapLoss):
    """YOLOv8's own box loss. MMYOLO's differs only in capping the loss of far-apart boxes at 2."""

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return ciou(pred, target)


@MODELS.register_module()
class ShapeIoULoss(OverlapLoss):
    """Shape-IoU. The sea-ice paper uses ``scale=1``; 0 weighs both directions alike."""

    def __init__(self, scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return shape_iou(pred, target, self.scale)


@MODELS.register_module()
class InnerCIoULoss(OverlapLoss):
    """Inner-CIoU. HCDFI gives no ratio; 0.7 is the usual one, and 1 is plain CIoU."""

    def __init__(self, ratio: float = 0.7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if ratio <= 0:
            raise ValueError(f"ratio must be positive, not {ratio}.")
        self.ratio = ratio

    def similarity(self, pred: Tensor, target: Tensor) -> Tensor:
        return ciou(pred, target, self.ratio)
