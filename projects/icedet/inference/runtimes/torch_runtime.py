"""Any detector on torch, on the CPU or a GPU."""

import threading
from typing import Any

import numpy as np
import torch

from icedet.core.errors import IcedetError
from icedet.core.spec import ModelSpec
from icedet.inference.graph import Graph, describe
from icedet.inference.runtimes.base import GPU_BATCH_SIZE, MOST_WORKERS, Batch, Runtime


class TorchRuntime(Runtime):
    """Runs a model as it is given; see :func:`icedet.inference.graph.deploy`.

    Args:
        model: The detector, which is moved to ``device``.
        spec: Its classes and preprocessing.
        device: ``cpu`` or ``cuda:N``.
        threads: For torch's CPU operators; ``None`` leaves them as they are.
        half: Run icedet's own networks in float16 on a GPU.
    """

    name = "torch"

    def __init__(
        self,
        model: Any,
        spec: ModelSpec,
        device: str = "cpu",
        threads: int | None = None,
        half: bool = False,
    ) -> None:
        if device != "cpu" and not torch.cuda.is_available():
            raise IcedetError(f"{device}: this torch has no CUDA. Install one that has.")
        self.info, self.device, self._threads = describe(model, spec), device, threads
        self._graph = Graph(model).to(device)
        if self.info.kind != "other":
            self._graph.to(memory_format=torch.channels_last)
        if device != "cpu":
            self.batch_size, self.workers = GPU_BATCH_SIZE, min(MOST_WORKERS, max(2, threads or 2))
            self.precision = "float16" if half and self.info.kind != "other" else "float32"
        settings = (getattr(module, "test_cfg", None) or {} for module in model.modules())
        self._floors = [(one, one["score_thr"]) for one in settings if "score_thr" in one]
        self._turn = threading.Lock()  # Upstream heads keep their prior grid between calls.

    def run(self, batch: Batch, overlapped: bool = False) -> list[np.ndarray]:
        with self._turn, torch.no_grad():
            if self._threads and self._threads != torch.get_num_threads():
                torch.set_num_threads(self._threads)
            feeds = batch.feeds("dense").values()
            images, *settings = (torch.tensor(feed, device=self.device) for feed in feeds)
            if self.info.kind == "other":
                outputs = self._predict(images, batch)
            else:
                with torch.autocast(images.device.type, enabled=self.precision == "float16"):
                    outputs = self._graph.network(images)
                outputs = tuple(output.float() for output in outputs)
                if self.info.kind == "dense":
                    outputs = self._graph.decode(*outputs, *settings)
            return [output.cpu().numpy() for output in outputs]

    def _predict(self, images: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, ...]:
        from mmdet.structures import DetDataSample

        for settings, floor in self._floors:  # Spares it suppressing boxes that nobody asked for.
            settings["score_thr"] = max(floor, batch.score_thr)
        shape = tuple(images.shape[1:3])
        samples = [
            DetDataSample(
                metainfo={
                    "ori_shape": size[::-1],
                    "img_shape": batch.fitted_size(index)[::-1],
                    "pad_shape": shape,
                    "batch_input_shape": shape,
                    "scale_factor": tuple(batch.scales[index].tolist()),
                }
            )
            for index, size in enumerate(batch.sizes)
        ]
        inputs = self._graph.normalise(images).contiguous()
        found = [sample.pred_instances for sample in self._graph.model.predict(inputs, samples)]
        return (
            torch.cat([one.bboxes.float() for one in found]),
            torch.cat([one.scores.float() for one in found]),
            torch.cat([one.labels.long() for one in found]),
            torch.cat([torch.full((len(one),), index) for index, one in enumerate(found)]),
        )
