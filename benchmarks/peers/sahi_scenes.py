"""SAHI around an Ultralytics model: ``time`` it on a scene, or give the ``boxes`` of images."""

import json
import os
import sys
import time

import ultralytics
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction
from ultralytics.utils import torch_utils


def main() -> None:
    task, job = sys.argv[1], json.loads(sys.argv[2])
    torch_utils.NUM_THREADS = int(os.environ.get("OMP_NUM_THREADS", torch_utils.NUM_THREADS))
    ultralytics.settings.update(sync=False)
    side = job["side"]
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", job["model"], image_size=side, device="cpu", task="detect"
    )

    def predict(path: str, **settings: object) -> list:
        settings |= {"slice_height": side, "slice_width": side, "verbose": 0}
        return get_sliced_prediction(path, model, **settings).object_prediction_list

    if task == "boxes":
        result: object = [
            [[*map(float, one.bbox.to_xyxy()), float(one.score.value)] for one in predict(path)]
            for path in job["images"]
        ]
    else:
        fastest = {"perform_standard_pred": False, "batch_size": job["batch"]}
        predict(job["warm_up"], **fastest)
        start = time.perf_counter()
        count = len(predict(job["scene"], **fastest))
        result = {"seconds": time.perf_counter() - start, "floes": count}
    print("\n" + json.dumps(result))


if __name__ == "__main__":
    main()
