"""ONNX and OpenVINO graphs on the CPU."""

import collections
import functools
import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from icedet.core.errors import IcedetError
from icedet.inference.info import HEAD_TENSORS, INPUTS, METADATA_KEY, ModelInfo
from icedet.inference.runtimes.base import Batch, Runtime
from icedet.inference.vendors import import_openvino

WEIGHTS_KEY = "icedet_weights_sha256"
MOST_WORKERS = 8  # Beyond this, Python's share of each image is the limit.
MOST_FIXED_SHAPES = 6
USES_BEFORE_FIXING = 32


@functools.cache
def _core() -> Any:
    return import_openvino().Core()


def _metadata(model: Any, key: str) -> str | None:
    path = ["framework", key]
    return model.get_rt_info(path).astype(str) if model.has_rt_info(path) else None


def weights_digest(xml: Path) -> str:
    return hashlib.sha256(xml.with_suffix(".bin").read_bytes()).hexdigest()


def read_graph(path: Path, onnx: bytes | None = None) -> Any:
    """Read an export, or the ``onnx`` conversion of the checkpoint at ``path``."""
    try:
        if path.suffix.lower() != ".xml" or onnx is not None:
            return _core().read_model(onnx or path.read_bytes())
        digest = weights_digest(path)
        model = _core().read_model(path.read_bytes(), path.with_suffix(".bin").read_bytes())
    except RuntimeError as error:
        raise IcedetError(f"{path}: is damaged or not a model. Export it again.") from error
    if _metadata(model, WEIGHTS_KEY) not in (None, digest):
        raise IcedetError(
            f"{path.with_suffix('.bin')}: is damaged or belongs to another export. Export again."
        )
    return model


def _split(model: Any) -> tuple[Any, Any]:
    """Cut a dense graph into network and decoder.

    The network can then have a fixed shape and a low precision, while the decoder has as many
    rows as pass the threshold and stays in float32: bfloat16 cannot hold a pixel past 256.
    """
    ov = import_openvino()
    tensors = {
        name: output
        for node in model.get_ops()
        if node.get_type_name() != "Result"
        for output in node.outputs()
        for name in output.get_names()
    }
    cut = [tensors[name] for name in HEAD_TENSORS]
    joints = []
    for tensor, rank in zip(cut, (3, 3, 2), strict=True):
        last = tensor.get_partial_shape()[rank - 1]
        shape = ov.PartialShape([ov.Dimension()] * (rank - 1) + [last])
        joints.append(ov.opset13.parameter(shape, ov.Type.f32))
        for consumer in tensor.get_target_inputs():
            consumer.replace_source_output(joints[-1].output(0))
    images, *settings = (model.input(name).get_node() for name in INPUTS["dense"])
    return ov.Model(cut, [images]), ov.Model(model.get_results(), joints + settings)


class _Compiled:
    """A compiled graph that lends each calling thread a request of its own."""

    def __init__(self, model: Any, streams: int, threads: int, precision: str) -> None:
        settings = {
            "NUM_STREAMS": str(streams),
            "INFERENCE_NUM_THREADS": str(threads),
            "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[precision],
            "ENABLE_CPU_PINNING": "NO",  # Pinned processes would crowd onto the same cores.
            "ENABLE_HYPER_THREADING": "YES",
        }
        self._model = _core().compile_model(model, "CPU", settings)
        self._idle: collections.deque[Any] = collections.deque()

    @contextmanager
    def infer(self, inputs: list[Any]) -> Iterator[list[Any]]:
        """Yield the output tensors, whose memory is reused after the block."""
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        for index, tensor in enumerate(inputs):
            request.set_input_tensor(index, tensor)
        # The subclass's infer() spends longer wrapping its results than a decoder takes to run.
        super(type(request), request).infer({}, True, False)
        yield request.output_tensors
        self._idle.append(request)


class OpenVINORuntime(Runtime):
    """Gives a lone image every core, and each of many images a core of its own.

    Args:
        path: An export, or the checkpoint that ``onnx`` came from.
        onnx: A serialised graph to run in place of the file.
        threads: Cores to use.
        half: Run the network in bfloat16 if the CPU has instructions for it.
    """

    name = "openvino"

    def __init__(
        self, path: Path, onnx: bytes | None = None, threads: int = 1, half: bool = False
    ) -> None:
        model = read_graph(path, onnx)
        self.info = ModelInfo.from_json(_metadata(model, METADATA_KEY), path)
        self._threads, self.workers = threads, min(threads, MOST_WORKERS)
        if half and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            self.precision = "bfloat16"
        self._network, self._decoder = model, None
        if self.info.kind == "dense":
            self._network, decoder = _split(model)
            self._decoder = _Compiled(decoder, self.workers, self.workers, "float32")
        self._tensor = import_openvino().Tensor
        self._compiled: dict[tuple[int, tuple[int, ...] | None], _Compiled] = {}
        self._uses: collections.Counter[tuple[int, tuple[int, ...]]] = collections.Counter()
        self._compiling = threading.Lock()

    def _network_for(self, shape: tuple[int, ...], streams: int) -> _Compiled:
        """A fixed shape runs faster but costs a compilation: the first and frequent ones get it."""
        if (compiled := self._compiled.get((streams, shape))) is not None:
            return compiled
        with self._compiling:
            first = not any(key[0] == streams for key in self._compiled)
            fixed = first or (streams, shape) in self._compiled
            if not fixed and len(self._compiled) < MOST_FIXED_SHAPES:
                self._uses[streams, shape] += 1
                fixed = self._uses[streams, shape] >= USES_BEFORE_FIXING
            key = (streams, shape if fixed else None)
            if key not in self._compiled:
                network = self._network.clone()
                if fixed:
                    network.reshape(list(shape))
                self._compiled[key] = _Compiled(network, streams, self._threads, self.precision)
            return self._compiled[key]

    def run(self, batch: Batch, overlapped: bool = False) -> list[np.ndarray]:
        network = self._network_for(batch.images.shape, self.workers if overlapped else 1)
        images, *settings = map(self._tensor, batch.feeds(self.info.kind).values())
        with network.infer([images]) as outputs:
            if self._decoder is None:
                return [output.data.copy() for output in outputs]
            with self._decoder.infer(outputs + settings) as decoded:
                return [output.data.copy() for output in decoded]
