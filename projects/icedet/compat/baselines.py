"""Upstream faults that only the comparison detectors meet."""

import functools
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

from icedet.compat import operators


def _let_ssd_predict() -> None:
    """Upstream fault: prediction asks every dense head about ``loss_cls``; SSDHead has none."""
    from mmdet.models import SSDHead

    SSDHead.loss_cls = None


def _default_to_first_epoch(head: Any) -> None:
    """Upstream fault: a head that changes assigner by epoch fails when no runner has set one."""
    from mmengine import MessageHub

    loss_by_feat = head.loss_by_feat

    @functools.wraps(loss_by_feat)
    def with_epoch(*args: Any, **kwargs: Any) -> Any:
        hub = MessageHub.get_current_instance()
        if hub.get_info("epoch") is None:
            hub.update_info("epoch", 0)
        return loss_by_feat(*args, **kwargs)

    head.loss_by_feat = with_epoch


def _every_other_pixel(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][..., ::2, ::2]


def _unstride_yolov6_stem() -> None:
    """Upstream fault: torch's CPU backward pass corrupts memory in YOLOv6's first layer.

    The trigger is a strided 1x1 convolution of fewer than 8 channels in channels-last layout.
    Dropping the pixels first, and convolving at stride 1, gives the same result.
    """
    from mmyolo.models import YOLOv6EfficientRep

    build_stem_layer = YOLOv6EfficientRep.build_stem_layer

    @functools.wraps(build_stem_layer)
    def build(backbone: Any) -> nn.Module:
        stem = build_stem_layer(backbone)
        if hasattr(stem, "rbr_1x1"):
            stem.rbr_1x1.conv.stride = (1, 1)
            stem.rbr_1x1.register_forward_pre_hook(_every_other_pixel)
        return stem

    YOLOv6EfficientRep.build_stem_layer = build


def _fit_atss_to_small_levels() -> None:
    """Upstream fault: YOLOv6's first assigner fails on a level of fewer than ``topk`` cells."""
    from mmyolo.models.task_modules import BatchATSSAssigner

    select = BatchATSSAssigner.select_topk_candidates

    @functools.wraps(select)
    def select_within_levels(
        assigner: Any, distances: Tensor, num_level_priors: list[int], pad_bbox_flag: Tensor
    ) -> Any:
        limited = SimpleNamespace(topk=min(assigner.topk, *num_level_priors))
        return select(limited, distances, num_level_priors, pad_bbox_flag)

    BatchATSSAssigner.select_topk_candidates = select_within_levels


def _register_roi_align() -> None:
    """Upstream fault: configs name ``RoIAlign`` as a type, yet no registry has it.

    A checkpoint's config may name registered types only.
    """
    from mmcv.ops import RoIAlign
    from mmdet.registry import MODELS

    MODELS.register_module(module=RoIAlign)


def apply() -> None:
    """Apply the patches. Upstream must be importable by now."""
    from mmdet.models import TOODHead
    from mmyolo.models import YOLOv6Head

    operators.supply_functions()
    _register_roi_align()
    _let_ssd_predict()
    _fit_atss_to_small_levels()
    _unstride_yolov6_stem()
    _default_to_first_epoch(TOODHead)
    _default_to_first_epoch(YOLOv6Head)
