"""Turning a checkpoint into an ONNX graph that is shown to give the same outputs."""

import copy
from pathlib import Path
from typing import Any

from icedet.core.errors import IcedetError
from icedet.core.spec import ModelSpec
from icedet.inference.agreement import check_agreement
from icedet.inference.graph import deploy, describe, to_onnx
from icedet.inference.runtimes.openvino_runtime import OpenVINORuntime
from icedet.inference.runtimes.torch_runtime import TorchRuntime


def convert(model: Any, spec: ModelSpec, path: Path) -> bytes:
    """Return the graph of ``model``, which is left as it is. ``path`` names it in messages."""
    info = describe(model, spec)
    if info.kind == "other":
        raise IcedetError(
            f"{path}: only models with icedet's YOLOv8 heads and floe models can be exported, not "
            f"this {type(model).__name__}. Use the checkpoint itself, with --runtime auto."
        )
    try:
        onnx = to_onnx(deploy(copy.deepcopy(model)), info)
        check_agreement(TorchRuntime(model, spec), OpenVINORuntime(path, onnx))
    except Exception as error:  # Tracing runs the layers of any plugin.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise IcedetError(
            f"{path}: cannot be converted ({cause}). It runs on torch only."
        ) from error
    return onnx
