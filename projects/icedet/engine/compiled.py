"""The training step with static shapes, compiled or replayed as a CUDA graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from mmdet.models.detectors import SingleStageDetector
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from icedet.core.errors import IcedetError

MIN_BOX_SLOTS = 32


class StaticLoss:
    """Stands in for a detector's ``loss``, with the boxes padded to a fixed count.

    The count doubles whenever a batch needs more, so the step is traced only a few times.

    Args:
        model: A detector whose head has ``static_loss``.
        backend: A ``torch.compile`` backend, such as ``"cudagraphs"`` or ``"inductor"``.
    """

    def __init__(self, model: Any, backend: str) -> None:
        self.model, self.eager_loss = model, model.loss
        self.slots = MIN_BOX_SLOTS
        mode = "reduce-overhead" if backend == "inductor" else None
        self.step = torch.compile(self._step, backend=backend, mode=mode, dynamic=False)

    def _step(self, inputs: Tensor, boxes: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self.model.bbox_head.static_loss(self.model.extract_feat(inputs), boxes, labels)

    def __call__(self, inputs: Tensor, samples: Sequence[Any]) -> dict[str, Tensor]:
        if not torch.is_grad_enabled():  # Validation's shapes vary.
            return self.eager_loss(inputs, samples)
        truths = [sample.gt_instances for sample in samples]
        while self.slots < max(map(len, truths)):
            self.slots *= 2
        boxes = [truth.bboxes for truth in truths] + [inputs.new_zeros(self.slots, 4)]
        labels = [truth.labels for truth in truths] + [truths[0].labels.new_zeros(self.slots)]
        torch.compiler.cudagraph_mark_step_begin()
        losses = self.step(
            inputs, pad_sequence(boxes, True)[:-1], pad_sequence(labels, True, -1)[:-1]
        )
        return {name: loss.clone() for name, loss in losses.items()}  # A replay reuses its outputs.


@contextmanager
def compile_loss(model: Any, backend: str | None) -> Iterator[None]:
    """Use :class:`StaticLoss` for as long as the context lasts, if a backend is named."""
    if backend is None:
        yield
        return
    plain = type(model).loss is SingleStageDetector.loss
    if not (plain and hasattr(model.bbox_head, "static_loss")):
        raise IcedetError("compile_step needs a model whose one head is an icedet.YOLOv8Head.")
    model.loss = StaticLoss(model, backend)
    try:
        yield
    finally:
        del model.loss
