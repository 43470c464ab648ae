"""A single-stage detector whose parts size themselves, with a hook for size rules."""

from mmdet.models.detectors import BaseDetector, SingleStageDetector
from mmdet.structures import SampleList
from torch import Tensor

from icedet.models.heads import YOLOv8Head
from icedet.models.layers.cpu_training import use_cheaper_forms
from icedet.models.postprocess.selection import dense_candidates, select_detections
from icedet.registry import MODELS


@MODELS.register_module()
class Detector(SingleStageDetector):
    """Backbone, neck and any dense head of icedet, MMDetection or MMYOLO.

    If the backbone has ``out_channels`` and ``strides``, the neck's ``in_channels`` and an
    ``icedet.YOLOv8Head``'s ``in_channels`` and ``featmap_strides`` may be left out.

    Args:
        size_rule: A module that maps the candidates' scores (..., C) and longest sides in source
            pixels (...) to scores, before the threshold and NMS.
    """

    def __init__(
        self,
        backbone: dict,
        bbox_head: dict,
        neck: dict | None = None,
        size_rule: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        BaseDetector.__init__(self, data_preprocessor=data_preprocessor, init_cfg=init_cfg)
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        self.backbone = MODELS.build(backbone)
        channels = getattr(self.backbone, "out_channels", None)
        if neck is not None:
            self.neck = MODELS.build({"in_channels": channels, **neck} if channels else neck)
            channels = getattr(self.neck, "out_channels", None)
        head = dict(bbox_head, train_cfg=train_cfg, test_cfg=test_cfg)
        with MODELS.switch_scope_and_registry(head.get("_scope_")) as registry:
            kind = registry.get(head["type"]) if isinstance(head["type"], str) else head["type"]
        if isinstance(kind, type) and issubclass(kind, YOLOv8Head):
            head.setdefault("in_channels", channels)
            head.setdefault("featmap_strides", getattr(self.backbone, "strides", (8, 16, 32)))
        self.bbox_head = MODELS.build(head)
        self.size_rule = MODELS.build(size_rule) if size_rule else None
        use_cheaper_forms(self)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        if self.size_rule is None:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        feats, head, samples = self.extract_feat(batch_inputs), self.bbox_head, batch_data_samples
        if isinstance(head, YOLOv8Head):
            results = head.predict(feats, samples, rescale, self.size_rule)
        else:
            candidates = dense_candidates(head, feats, samples, head.test_cfg)
            results = [
                select_detections(boxes, scores, sample, head.test_cfg, self.size_rule, rescale)
                for (boxes, scores), sample in zip(candidates, samples, strict=True)
            ]
        return self.add_pred_to_datasample(samples, results)
