"""Train Ultralytics' YOLOv8n from scratch at its fastest settings. Prints one line of JSON."""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import ultralytics
from ultralytics.utils import torch_utils


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="data.yaml")
    parser.add_argument("--work-dir", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--minutes", type=float, help="in place of epochs")
    parser.add_argument("--img-size", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    # Left alone, Ultralytics trains on one thread fewer than there are cores.
    torch_utils.NUM_THREADS = int(os.environ.get("OMP_NUM_THREADS", torch_utils.NUM_THREADS))
    ultralytics.settings.update(sync=False)
    model, marks = ultralytics.YOLO("yolov8n.yaml"), []
    for event in ("on_train_start", "on_train_epoch_end"):
        model.add_callback(event, lambda _: marks.append(time.perf_counter()))
    model.train(
        data=args.data,
        epochs=args.epochs,
        time=args.minutes and args.minutes / 60,
        imgsz=args.img_size,
        batch=args.batch_size,
        seed=args.seed,
        # The same share of the run without mosaic as in icedet.
        close_mosaic=10 if args.minutes else min(10, args.epochs // 4),
        project=str(args.work_dir.resolve().parent),
        name=args.work_dir.name,
        exist_ok=True,
        device=0 if torch.cuda.is_available() else "cpu",
        pretrained=False,
        deterministic=False,
        cache="ram",
        val=False,
        plots=False,
    )
    result = {
        "version": ultralytics.__version__,
        "epoch_ends": [mark - marks[0] for mark in marks[1:]],
        "weights": str(model.trainer.last),
    }
    print("\n" + json.dumps(result))


if __name__ == "__main__":
    main()
