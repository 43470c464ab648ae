"""ONNX graphs on ONNX Runtime: the CPU, CUDA or TensorRT."""

from pathlib import Path
from typing import Any

import numpy as np

from icedet.core.errors import IcedetError
from icedet.inference.cache import cache_dir
from icedet.inference.info import METADATA_KEY, ModelInfo
from icedet.inference.runtimes.base import GPU_BATCH_SIZE, MOST_WORKERS, Batch, Runtime
from icedet.inference.vendors import import_onnxruntime


def providers(name: str, device: str, half: bool) -> list[tuple[str, dict[str, Any]]]:
    """Return execution providers with their options, the wanted one first."""
    chain: list[tuple[str, dict[str, Any]]] = [("CPUExecutionProvider", {})]
    if device == "cpu":
        return chain
    gpu = {"device_id": int(device.partition(":")[2])}
    # The default, an exhaustive search, would be repeated for every new image shape.
    chain.insert(0, ("CUDAExecutionProvider", {**gpu, "cudnn_conv_algo_search": "HEURISTIC"}))
    if name == "tensorrt":
        engines = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache_dir())}
        chain.insert(0, ("TensorrtExecutionProvider", {**gpu, **engines, "trt_fp16_enable": half}))
    return chain


class OnnxRuntime(Runtime):
    """Runs the whole graph in one session.

    Args:
        path: An ONNX export, or the checkpoint that ``onnx`` came from.
        onnx: A serialised graph to run in place of the file.
        name: ``onnxruntime`` or ``tensorrt``.
        device: ``cpu`` or ``cuda:N``.
        threads: Cores to use.
        half: Let TensorRT use float16.
    """

    def __init__(
        self,
        path: Path,
        onnx: bytes | None = None,
        name: str = "onnxruntime",
        device: str = "cpu",
        threads: int = 1,
        half: bool = False,
    ) -> None:
        onnxruntime, onnx = import_onnxruntime(), onnx or path.read_bytes()
        chain = providers(name, device, half)
        missing = IcedetError(
            f"ONNX Runtime cannot start its {chain[0][0]}. Install onnxruntime-gpu in place of "
            "onnxruntime, with the CUDA and TensorRT libraries it names, or use --device cpu."
        )
        if chain[0][0] not in onnxruntime.get_available_providers():
            raise missing
        if device != "cpu":
            onnxruntime.preload_dlls()  # Finds the CUDA libraries that came with torch's wheels.
            self.batch_size, self.workers = GPU_BATCH_SIZE, min(MOST_WORKERS, max(2, threads))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, chain)
        except Exception as error:  # Its errors share no narrower base class.
            raise IcedetError(f"{path}: is damaged or not a model. Export it again.") from error
        if chain[0][0] not in self._session.get_providers():  # It falls back without raising.
            raise missing
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.info = ModelInfo.from_json(metadata.get(METADATA_KEY), path)
        self.name, self.device = name, device
        self.precision = "float16" if half and name == "tensorrt" else "float32"

    def run(self, batch: Batch, overlapped: bool = False) -> list[np.ndarray]:
        return self._session.run(None, batch.feeds(self.info.kind))
