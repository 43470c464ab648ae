"""Registered hooks."""

from icedet.engine.hooks.checkpoint import CheckpointHook
from icedet.engine.hooks.ema import EMAHook
from icedet.engine.hooks.progress import ProgressHook
from icedet.engine.hooks.schedule import ScheduleHook

__all__ = ["CheckpointHook", "EMAHook", "ProgressHook", "ScheduleHook"]
