"""Necks."""

from icedet.models.necks.pafpn import YOLOv8PAFPN

__all__ = ["YOLOv8PAFPN"]
