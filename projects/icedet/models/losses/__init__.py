"""Box similarities and the losses made from them."""

from icedet.models.losses.iou_losses import CIoULoss, InnerCIoULoss, OverlapLoss, ShapeIoULoss

__all__ = ["CIoULoss", "InnerCIoULoss", "OverlapLoss", "ShapeIoULoss"]
