"""Time one product on a folder with its default device. Takes PRODUCT WEIGHTS FOLDER SIDE."""

import json
import sys
from functools import partial

from folder_timing import time_folders

SCORE_THR = 0.25


def main() -> None:
    product, weights, folder, side = sys.argv[1:]
    if product == "icedet":
        import icedet

        stream = icedet.load(weights, score_thr=SCORE_THR).stream
    else:
        import torch
        import ultralytics

        settings = dict(imgsz=int(side), conf=SCORE_THR, batch=32, stream=True, verbose=False)
        precision = {"quantize": 16} if torch.cuda.is_available() else {}
        stream = partial(ultralytics.YOLO(weights).predict, **settings, **precision)
    (figures,) = time_folders({product: lambda path: map(len, stream(path))}, [folder]).values()
    print("\n" + json.dumps(figures[product]))


if __name__ == "__main__":
    main()
