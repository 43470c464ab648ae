"""Heads and their assignment."""

from icedet.models.heads.assigner import TaskAlignedAssigner
from icedet.models.heads.yolov8_head import YOLOv8Head

__all__ = ["TaskAlignedAssigner", "YOLOv8Head"]
