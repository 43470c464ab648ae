"""RT-DETR (Zhao et al., "DETRs Beat YOLOs on Real-time Object Detection", CVPR 2024).

The encoder, decoder, denoising and losses are those of transformers, on a timm backbone.
"""

from typing import Any

import torch
from mmdet.models.detectors import BaseDetector
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh
from mmengine.structures import InstanceData
from mmyolo.models.layers import RepVGGBlock
from torch import Tensor, nn

from icedet.core.errors import require
from icedet_zoo.models.blocks import SILU
from icedet_zoo.registry import MODELS

STRIDES = (8, 16, 32)
CONFIDENT = 0.5
SPARE_QUERIES = 1.5


class _WithMasks(nn.Module):
    """Gives a backbone the interface that transformers expects. RT-DETR ignores the masks."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.network = backbone

    def forward(self, images: Tensor, mask: Tensor) -> list[tuple[Tensor, None]]:
        return [(feature, None) for feature in self.network(images)]


class _Float(nn.Module):
    """Reference boxes take the dtype of the decoder's input, and bfloat16 is too coarse."""

    def forward(self, x: Tensor) -> Tensor:
        return x.float()


@MODELS.register_module()
class RTDETR(BaseDetector):
    """The detector. It needs no NMS.

    Queries are picked from the encoder's cells, not learned, so their number is free. It grows
    beyond ``num_queries`` wherever objects would take more than two thirds of them.

    Args:
        backbone: Config of a backbone with ``out_channels`` at strides 8, 16 and 32.
        num_classes: The number of classes.
        decoder_layers: The depth of the decoder.
        hidden_expansion: The width of the encoder's fusion blocks, as a share of 256.
        num_queries: The usual number of queries.
        num_denoising: Pairs of noisy copies of the true boxes that training adds to them.
        test_cfg: ``score_thr``, below which predictions are dropped.
        data_preprocessor: Config of the preprocessor.
    """

    def __init__(
        self,
        backbone: dict,
        num_classes: int,
        decoder_layers: int = 6,
        hidden_expansion: float = 1.0,
        num_queries: int = 300,
        num_denoising: int = 100,
        test_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
    ) -> None:
        super().__init__(data_preprocessor=data_preprocessor)
        transformers = require("transformers", "compare")
        self.num_queries, self.test_cfg = num_queries, test_cfg or {}
        placeholder = transformers.RTDetrResNetConfig(
            embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4]
        )
        config = transformers.RTDetrConfig(
            backbone_config=placeholder,
            num_labels=num_classes,
            decoder_layers=decoder_layers,
            hidden_expansion=hidden_expansion,
            num_denoising=num_denoising,
            initializer_bias_prior_prob=0.01,
        )
        self.detr = transformers.RTDetrForObjectDetection(config)
        model = self.detr.model
        model.backbone = _WithMasks(MODELS.build(backbone))
        for projection, channels in zip(
            model.encoder_input_proj, self.backbone.out_channels, strict=True
        ):
            projection[0] = nn.Conv2d(channels, config.encoder_hidden_dim, 1, bias=False)
        for projection in model.decoder_input_proj:
            projection.append(_Float())
        # MMYOLO's form of the same block can merge its two branches for deployment.
        width = int(config.encoder_hidden_dim * hidden_expansion)
        block: dict[str, Any] = dict(norm_cfg=dict(type="BN"), act_cfg=SILU, use_bn_first=False)
        for fusion in (*model.encoder.fpn_blocks, *model.encoder.pan_blocks):
            fusion.bottlenecks = nn.Sequential(
                *(RepVGGBlock(width, width, **block) for _ in fusion.bottlenecks)
            )

    @property
    def backbone(self) -> Any:
        return self.detr.model.backbone.network

    def init_weights(self) -> None:
        """Start as the authors do.

        transformers draws most weights, BatchNorm's included, with a deviation of 0.01, which
        suits loading a checkpoint but leaves a new model nearly without signal.
        """
        model = self.detr.model
        kept = ("backbone.", ".encoder_attn.", "class_embed", "score_head")
        for name, module in model.named_modules():
            resettable = isinstance(module, nn.Conv2d | nn.BatchNorm2d | nn.Linear)
            if resettable and not any(part in name for part in kept):
                module.reset_parameters()
        for box_head in (model.enc_bbox_head, *model.decoder.bbox_embed):
            nn.init.zeros_(box_head.layers[-1].weight)
            nn.init.zeros_(box_head.layers[-1].bias)
        self.backbone.init_weights()

    def _run(self, inputs: Tensor, num_queries: int, labels: list[dict] | None = None) -> Any:
        cells = sum(inputs.shape[2] * inputs.shape[3] // stride**2 for stride in STRIDES)
        self.detr.config.num_queries = min(num_queries, cells)
        return self.detr(pixel_values=inputs, labels=labels)

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return self.backbone(batch_inputs)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: Any = None) -> tuple[Tensor, ...]:
        outputs = self._run(batch_inputs, self.num_queries)
        return outputs.logits, outputs.pred_boxes

    def loss(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> dict[str, Tensor]:
        """Return each kind of loss, summed over layers and denoising groups."""
        frame = _frame(batch_inputs)
        truths = [sample.gt_instances for sample in batch_data_samples]
        labels = [
            dict(class_labels=truth.labels, boxes=bbox_xyxy_to_cxcywh(truth.bboxes) / frame)
            for truth in truths
        ]
        num_queries = max(self.num_queries, round(SPARE_QUERIES * max(map(len, truths))))
        parts = self._run(batch_inputs, num_queries, labels).loss_dict
        # Without objects there is no denoising, yet distributed training awaits this gradient.
        zero = 0 * self.detr.model.denoising_class_embed.weight.sum()
        return {
            kind: sum((part for name, part in parts.items() if name.startswith(kind)), zero)
            for kind in ("loss_vfl", "loss_bbox", "loss_giou")
        }

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        outputs = zip(batch_inputs, batch_data_samples, *self._forward(batch_inputs), strict=True)
        results = []
        for image, sample, logits, boxes in outputs:
            logits, boxes = self._with_enough_queries(image, logits, boxes)
            boxes = bbox_cxcywh_to_xyxy(boxes.float()) * _frame(image)
            if rescale:
                boxes = boxes / boxes.new_tensor(sample.scale_factor).repeat(2)
                height, width = sample.ori_shape[:2]
                boxes = boxes.clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
            # As published, the best pairs of query and class, as many as there are queries.
            scores, pairs = logits.float().sigmoid().flatten().topk(len(logits))
            queries, labels = pairs // logits.shape[1], pairs % logits.shape[1]
            found = InstanceData(bboxes=boxes[queries], scores=scores, labels=labels)
            results.append(found[scores > self.test_cfg.get("score_thr", 0.0)])
        return self.add_pred_to_datasample(batch_data_samples, results)

    def _with_enough_queries(
        self, image: Tensor, logits: Tensor, boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Rerun a crowded image with twice the queries, until some are spare or cells run out."""
        asked = self.num_queries
        while len(logits) == asked < SPARE_QUERIES * (logits.amax(1).sigmoid() > CONFIDENT).sum():
            asked *= 2
            outputs = self._run(image[None], asked)
            logits, boxes = outputs.logits[0], outputs.pred_boxes[0]
        return logits, boxes


def _frame(images: Tensor) -> Tensor:
    """Return (width, height, width, height), which normalised boxes are fractions of."""
    height, width = images.shape[-2:]
    return torch.tensor([width, height] * 2, dtype=torch.float32, device=images.device)
