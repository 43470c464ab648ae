"""Backbones. Each has ``out_channels`` and ``strides``, from which the detector sizes the rest."""

from icedet.models.backbones.csp_darknet import CDHCSPDarknet, YOLOv8CSPDarknet
from icedet.models.backbones.timm_backbone import TimmBackbone

__all__ = ["CDHCSPDarknet", "TimmBackbone", "YOLOv8CSPDarknet"]
