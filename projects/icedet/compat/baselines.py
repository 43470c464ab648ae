"""Upstream faults that only the comparison detectors meet."""

import functools
from typing import Any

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


def apply() -> None:
    """Apply the patches. Upstream must be importable by now."""
    from mmdet.models import TOODHead
    from mmyolo.models import YOLOv6Head

    operators.supply_functions()
    _let_ssd_predict()
    _default_to_first_epoch(TOODHead)
    _default_to_first_epoch(YOLOv6Head)
