"""Upstream parts made to follow the input size, the classes and the size of the data set."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import TOODHead
from mmdet.models.necks import SSDNeck
from mmdet.models.task_modules import AnchorGenerator, SSDAnchorGenerator
from mmengine import MessageHub
from mmyolo.models.dense_heads import YOLOv5Head, YOLOv7Head
from torch import Tensor, nn

from icedet_zoo.registry import MODELS, TASK_UTILS

# Strides do not shrink with the input, so anchors for a smaller one would leave gaps between them.
MIN_ANCHORED_SIZE = 256


@TASK_UTILS.register_module()
class ScaledAnchors(AnchorGenerator):
    """Anchors that cover the share of ``img_size`` that they were designed to cover.

    Faster R-CNN's smallest, 32 px at a design size of 800, becomes 10 px at 256. At 32 px it would
    overlap an 8 px floe by 0.06, and the floe would never be a training target.
    """

    def __init__(
        self, img_size: int, design_size: int, scales: Sequence[float], **kwargs: Any
    ) -> None:
        factor = max(img_size, MIN_ANCHORED_SIZE) / design_size
        super().__init__(scales=[scale * factor for scale in scales], **kwargs)


@TASK_UTILS.register_module()
class ScaledSSDAnchors(SSDAnchorGenerator):
    """SSD's default boxes for any input. Level k spans ``shares[k : k + 2]`` of ``img_size``."""

    def __init__(self, img_size: int, shares: Sequence[float], **kwargs: Any) -> None:
        sizes = [share * max(img_size, MIN_ANCHORED_SIZE) for share in shares]
        super().__init__(min_sizes=sizes[:-1], max_sizes=sizes[1:], scale_major=False, **kwargs)


@MODELS.register_module()
class HalvingSSDNeck(SSDNeck):
    """SSD's layers after conv5_3, each extra level halving the last so that any input fits.

    It includes pool5, fc6 and fc7, which a classification backbone lacks.
    """

    def __init__(self, in_channels: Sequence[int] = (512, 512)) -> None:
        widths = (in_channels[0], 1024, 512, 256, 256, 256)
        # SSDNeck appends to its default init_cfg in place, so it gets its own.
        init_cfg = [dict(type="Xavier", layer="Conv2d", distribution="uniform")]
        super().__init__(widths[:2], widths, (2,) * 4, (1,) * 4, init_cfg=init_cfg)
        self.fully_connected = nn.Sequential(
            nn.MaxPool2d(3, stride=1, padding=1),
            nn.Conv2d(in_channels[1], 1024, 3, padding=6, dilation=6),
            nn.ReLU(inplace=True),
            nn.Conv2d(1024, 1024, 1),
            nn.ReLU(inplace=True),
        )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return super().forward([inputs[0], self.fully_connected(inputs[1])])


@MODELS.register_module()
class ScaledYOLOv5Head(YOLOv5Head):
    """Takes loss weights as published for 80 classes at 640 px, and rescales them.

    The class loss is a mean over classes and the objectness loss a mean over cells, so YOLOv5's
    training script scales each by that count. MMYOLO leaves the products to whoever edits a config.
    """

    def __init__(self, img_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.loss_cls.loss_weight *= self.num_classes / 80
        self.loss_obj.loss_weight *= (img_size / 640) ** 2


@MODELS.register_module()
class ScaledYOLOv7Head(ScaledYOLOv5Head, YOLOv7Head):
    """YOLOv7's head, with loss weights that follow the same rule."""


@MODELS.register_module()
class WarmedTOODHead(TOODHead):
    """Keeps the ATSS assigner for at least ``train_cfg.initial_steps``.

    On a small data set the published four epochs are a few dozen steps. Task-aligned targets are
    the predictions' own overlaps, so after so short a start they can sink to zero and stay there.
    """

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict:
        step = MessageHub.get_current_instance().get_info("iter", 0)
        warmed = step >= self.train_cfg["initial_steps"]
        self.initial_epoch = self.train_cfg["initial_epoch"] if warmed else float("inf")
        return super().loss_by_feat(*args, **kwargs)

    def deform_sampling(self, feat: Tensor, offset: Tensor) -> Tensor:
        """Sample within the map. Beyond it upstream reads zeros, and a box of zeros has no
        gradient, so one large step on a small map would end training for good."""
        height, width = feat.shape[2:]
        cells = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        own = torch.stack(cells).to(offset).repeat(feat.shape[1], 1, 1)  # y, x for each channel.
        room = (own.amax((1, 2), keepdim=True) - 1e-3).clamp(min=0) - own
        # The gradient passes the limit, so that an offset beyond it can come back.
        excess = offset.detach() - offset.detach().clamp(-own, room)
        return super().deform_sampling(feat, offset - excess)
