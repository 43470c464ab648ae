"""Ultralytics with every core: ``export`` its INT8 models, ``time`` them, or run ``yolo``."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import ultralytics
from folder_timing import time_folders
from ultralytics.cfg import entrypoint
from ultralytics.utils import torch_utils


def export(weights: str, side: str, data: str, folder: str) -> dict[str, str]:
    models = {"checkpoint": str(Path(weights).resolve())}
    for name, batch in (("int8", 1), ("int8 batch 8", 8)):
        copy = shutil.copy(weights, Path(folder, f"batch{batch}.pt"))
        models[name] = ultralytics.YOLO(copy).export(
            format="openvino", quantize=8, data=data, imgsz=int(side), batch=batch
        )
    return models


def time(job_json: str) -> dict:
    job = json.loads(job_json)
    settings = dict(imgsz=job["side"], conf=job["score_thr"], max_det=30000, device="cpu")
    models = {
        name: partial(
            ultralytics.YOLO(path, task="detect").predict,
            batch=8 if "batch" in name else 1,
            verbose=False,
            **settings,
        )
        for name, path in job["models"].items()
    }
    ways = {
        name: lambda f, model=model: map(len, model(f, stream=True))
        for name, model in models.items()
    }
    ways["int8 calls"] = lambda f: (len(models["int8"](path)[0]) for path in sorted(f.iterdir()))
    return time_folders(ways, job["folders"])


def main() -> None:
    # Left alone, Ultralytics runs torch on one thread fewer than there are cores.
    torch_utils.NUM_THREADS = int(os.environ.get("OMP_NUM_THREADS", torch_utils.NUM_THREADS))
    ultralytics.settings.update(sync=False)
    task = sys.argv.pop(1)
    if task == "yolo":
        entrypoint()
    else:
        print("\n" + json.dumps({"export": export, "time": time}[task](*sys.argv[1:])))


if __name__ == "__main__":
    main()
