"""Train MMYOLO's own YOLOv8n config on a COCO set. Prints one line of JSON.

Only what cannot run is changed: ``Albu``, which current albumentations breaks, is left out.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import icedet.registry  # noqa: F401  Supplies NMS, which mmcv-lite lacks.

# isort: split
import mmyolo
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from icedet.engine.configs import nested_dicts, set_everywhere

STOCK = Path(mmyolo.__path__[0], ".mim/configs/yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py")


class Clock(Hook):
    def __init__(self) -> None:
        self.marks: list[float] = []

    def before_train(self, runner: Any) -> None:
        self.marks.append(time.perf_counter())

    after_train_epoch = before_train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds annotations/ and images/")
    parser.add_argument("--work-dir", required=True)
    for flag in ("--epochs", "--img-size", "--batch-size"):
        parser.add_argument(flag, type=int, required=True)
    args = parser.parse_args()

    categories = json.loads((args.data / "annotations/train.json").read_bytes())["categories"]
    config, side = Config.fromfile(STOCK), args.img_size
    set_everywhere(config.model, num_classes=len(categories))
    set_everywhere(
        config._cfg_dict,
        img_scale=(side, side),
        scale=(side, side),
        max_epochs=args.epochs,
        batch_size=args.batch_size,
        batch_size_per_gpu=args.batch_size,
        switch_epoch=args.epochs - min(10, args.epochs // 4),
    )
    for part in list(nested_dicts(config._cfg_dict)):
        if "border" in part:
            part["border"] = (-side // 2, -side // 2)
        for key in {"pipeline", "switch_pipeline"} & {*part}:
            part[key] = [step for step in part[key] if step["type"] != "mmdet.Albu"]
    for split in ("train", "val"):
        loader = config[f"{split}_dataloader"]
        loader.dataset.update(
            data_root=str(args.data),
            ann_file=f"annotations/{split}.json",
            data_prefix=dict(img=f"images/{split}/"),
            metainfo=dict(classes=[category["name"] for category in categories]),
        )
        if not torch.cuda.is_available():
            loader.update(num_workers=0, persistent_workers=False, pin_memory=False)
    config.val_evaluator.ann_file = str(args.data / "annotations/val.json")
    config.train_cfg.update(val_interval=args.epochs, dynamic_intervals=None)
    config.work_dir = args.work_dir

    runner, clock = Runner.from_cfg(config), Clock()
    runner.register_hook(clock)
    runner.train()
    ends = [mark - clock.marks[0] for mark in clock.marks[1:]]
    print("\n" + json.dumps({"version": mmyolo.__version__, "epoch_ends": ends}))


if __name__ == "__main__":
    main()
