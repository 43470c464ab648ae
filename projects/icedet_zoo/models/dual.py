"""Detectors that train a second head and predict without it."""

import copy
from typing import Any

from mmdet.structures import SampleList
from torch import Tensor, nn

from icedet.models import Detector
from icedet_zoo.registry import MODELS


class _DualDetector(Detector):
    """Has ``aux_head``, a twin of ``bbox_head``."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aux_head = copy.deepcopy(self.bbox_head)

    def _both_losses(
        self, feats: Any, aux_feats: Any, samples: SampleList, aux_weight: float
    ) -> dict[str, Tensor]:
        losses = self.bbox_head.loss(feats, samples)
        for name, loss in self.aux_head.loss(aux_feats, samples).items():
            losses[f"{name}_aux"] = aux_weight * loss
        return losses

    def switch_to_deploy(self) -> None:
        self.aux_head = None


@MODELS.register_module()
class YOLOv9(_DualDetector):
    """Programmable gradient information: a second neck and head also teach the backbone."""

    def __init__(self, aux_neck: dict, aux_weight: float = 0.25, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.aux_neck: nn.Module = MODELS.build(aux_neck)
        self.aux_weight = aux_weight

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        stages = self.backbone(batch_inputs)
        feats, aux_feats = self.neck(stages), self.aux_neck(stages)
        return self._both_losses(feats, aux_feats, batch_data_samples, self.aux_weight)

    def switch_to_deploy(self) -> None:
        super().switch_to_deploy()
        self.aux_neck = nn.Identity()


@MODELS.register_module()
class YOLOv10(_DualDetector):
    """Consistent dual assignments.

    The configured one-to-many assigner trains the network through the auxiliary head. The head that
    predicts learns on detached features from the same ranking's best prior alone, so needs no NMS.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bbox_head.assigner.topk = 1

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        feats = self.extract_feat(batch_inputs)
        return self._both_losses([x.detach() for x in feats], feats, batch_data_samples, 1.0)
