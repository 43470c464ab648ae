"""Ultralytics' tracking of one video with every core, drawing and saving nothing."""

import json
import os
import sys

import ultralytics
from ultralytics.utils import torch_utils


def main(weights: str, video: str, tracker: str, side: str, stride: str) -> None:
    # Left alone, Ultralytics runs torch on one thread fewer than there are cores.
    torch_utils.NUM_THREADS = int(os.environ.get("OMP_NUM_THREADS", torch_utils.NUM_THREADS))
    ultralytics.settings.update(sync=False)
    results = ultralytics.YOLO(weights, task="detect").track(
        video,
        tracker=f"{tracker}.yaml",
        imgsz=int(side),
        vid_stride=int(stride),
        stream=True,
        device="cpu",
        verbose=False,
    )
    print("\n" + json.dumps({"frames": sum(1 for _ in results)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
