"""Converting an Ultralytics YOLOv8 file to an icedet checkpoint that gives the same outputs.

Such a file pickles whole Python objects. They are read as inert records of their attributes, so
nothing in it runs and Ultralytics need not be installed.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmengine.config import Config
from torch import Tensor

from icedet.compat.checkpoints import misfits, read_pickled
from icedet.core.errors import IcedetError
from icedet.core.sizes import SIZE_CLASSES
from icedet.core.spec import ModelSpec
from icedet.engine.checkpoint import save_model
from icedet.engine.configs import build_model, load_config

# Ultralytics numbers its layers. Those left out are upsampling and concatenation.
LAYERS = {
    "0": "backbone.stem",
    **{str(n): f"backbone.stage{(n + 1) // 2}.{(n + 1) % 2}" for n in range(1, 9)},
    "9": "backbone.stage4.2",
    "12": "neck.top_down_layers.0",
    "15": "neck.top_down_layers.1",
    "16": "neck.downsample_layers.0",
    "18": "neck.bottom_up_layers.0",
    "19": "neck.downsample_layers.1",
    "21": "neck.bottom_up_layers.1",
    "22": "bbox_head.head_module",
}
_BOTTLENECK = {"cv1": "conv1", "cv2": "conv2"}
CHILDREN = {
    "C2f": {"cv1": "main_conv", "cv2": "final_conv", "m": "blocks"},
    "Bottleneck": _BOTTLENECK,
    "SPPF": _BOTTLENECK,
    "Detect": {"cv2": "reg_preds", "cv3": "cls_preds"},
}
ARCHITECTURE = (
    "Conv Conv C2f Conv C2f Conv C2f Conv C2f SPPF Upsample Concat C2f Upsample Concat C2f "
    "Conv Concat C2f Conv Concat C2f Detect"
)
MAX_DEPTH = 6  # Of the modules within a layer, which in a damaged file may form a cycle.


def _kind(record: Any) -> str:
    return type(record).__name__.rpartition(".")[2]


def _children(record: Any) -> dict[str, Any]:
    return record.state["_modules"]


def _tensors(record: Any, prefix: str, depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    """Yield a module's state under MMYOLO's names."""
    kind, children = _kind(record), _children(record)
    if depth > MAX_DEPTH or kind == "DFL":  # That holds only the bins' fixed positions.
        return
    if kind == "Conv" and _kind(children["act"]) != "SiLU":
        raise IcedetError(f"it has {_kind(children['act'])} in place of SiLU in {prefix}")
    for name, tensor in {**record.state["_parameters"], **record.state["_buffers"]}.items():
        if tensor is not None:
            yield f"{prefix}.{name}", tensor.detach()
    for name, child in children.items():
        yield from _tensors(child, f"{prefix}.{CHILDREN.get(kind, {}).get(name, name)}", depth + 1)


def _read(path: Path) -> tuple[dict[str, Tensor], Config]:
    """Return the file's weights, and a config of the same scale, classes and input size."""
    content = read_pickled(path)
    network = content.get("ema") or content["model"]
    layers = _children(_children(network)["model"])
    if " ".join(map(_kind, layers.values())) != ARCHITECTURE:
        raise IcedetError("its layers are not those of a three-level YOLOv8 detector")
    weights = dict(pair for n, prefix in LAYERS.items() for pair in _tensors(layers[n], prefix))

    names = network.state["names"]
    classes = tuple(str(names[index]) for index in range(len(names)))
    config = load_config("yolov8_n_sea-ice" if classes == SIZE_CLASSES else "yolov8_n_power-line")
    size = (content.get("train_args") or {}).get("imgsz") or 640
    side = int(max(size) if isinstance(size, list | tuple) else size)
    config.classes, config.img_size = classes, side + -side % 32
    widen_factor = len(weights["backbone.stem.conv.weight"]) / 64
    deepen_factor = len(_children(_children(layers["4"])["m"])) / 6
    config.model.neck.deepen_factor = deepen_factor
    config.model.backbone.update(
        deepen_factor=deepen_factor,
        widen_factor=widen_factor,
        last_stage_out_channels=round(len(weights["backbone.stage4.0.conv.weight"]) / widen_factor),
    )
    return weights, config


def import_ultralytics(source: str | Path, out: str | Path) -> ModelSpec:
    """Write the YOLOv8 detector in ``source``, of any scale, as the checkpoint ``out``."""
    source, out = Path(source), Path(out)
    if not source.is_file():
        raise IcedetError(f"{source}: no such file. Give the path of a YOLOv8 .pt file.")
    if out.exists() and out.samefile(source):
        raise IcedetError(f"{out} is the file to convert. Choose another name for the result.")
    remedy = "Give a detection model that Ultralytics saved from yolov8n, s, m, l or x."
    try:
        weights, config = _read(source)
        model, spec = build_model(config)
        if problems := misfits(model, weights):
            raise IcedetError(problems[0])
    except IcedetError as error:
        raise IcedetError(f"{source} cannot be converted: {error}. {remedy}") from error
    except Exception as error:  # A damaged or foreign pickle can fail in any way.
        raise IcedetError(f"{source} is cut off or holds no Ultralytics model. {remedy}") from error
    model.load_state_dict(weights)
    save_model(out, model, config, spec)
    return spec
