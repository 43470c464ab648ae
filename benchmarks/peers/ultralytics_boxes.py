"""Print an Ultralytics model's boxes, scores and labels as JSON: WEIGHTS SIDE IMAGE..."""

import json
import sys

import ultralytics


def main() -> None:
    weights, side, *images = sys.argv[1:]
    ultralytics.settings.update(sync=False)
    model = ultralytics.YOLO(weights)
    settings = dict(imgsz=int(side), conf=0.001, max_det=1000, verbose=False)
    found = (model.predict(image, **settings)[0].boxes for image in images)
    rows = [(one.xyxy.tolist(), one.conf.tolist(), one.cls.int().tolist()) for one in found]
    print("\n" + json.dumps(rows))


if __name__ == "__main__":
    main()
