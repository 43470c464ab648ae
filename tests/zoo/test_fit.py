"""Every baseline learns a handful of real images, and goes through each command."""

import json

import numpy as np
import pytest
from zoo_support import HEAVY, LIGHT, from_scratch

from icedet.core.images import read_image, write_image
from icedet.data.formats.coco import write_coco
from icedet.data.labels import LabelSet, Sample
from icedet.data.loading import load_labels
from icedet.engine.options import TrainOptions
from icedet.engine.train import train
from icedet.inference.benchmark import benchmark
from icedet.inference.predict import predict
from icedet.inference.predictor import Predictor
from icedet.inference.testing import test as run_test

pytestmark = pytest.mark.slow

SIDE, CROPS = 64, 4
STEPS = {"yolov7_tiny": 400, "asf-yolo_n": 400}
USUAL_STEPS = 120
# Only to save time: a 64 px crop needs no 512 regions.
CHEAPER = {
    "faster-rcnn_r50": {
        "model.train_cfg.rcnn.sampler.num": 32,
        "model.test_cfg.rpn.max_per_img": 50,
    },
}


@pytest.fixture(scope="module")
def crops(real_data, tmp_path_factory):
    """The corners of the first chips that have three to six whole floes there."""
    root = tmp_path_factory.mktemp("crops")
    source = load_labels(real_data / "floes")
    samples = []
    for chip in source.splits["train"]:
        inside = (chip.boxes < SIDE).all(1)
        if 3 <= inside.sum() <= 6 and len(samples) < CROPS:
            path = root / f"{len(samples)}.png"
            write_image(path, np.ascontiguousarray(read_image(chip.image)[:SIDE, :SIDE]))
            samples.append(Sample(path, SIDE, SIDE, chip.boxes[inside], chip.labels[inside]))
    out = root / "set"
    write_coco(LabelSet(root, source.classes, {"train": samples, "val": samples}), out)
    return out


@pytest.mark.parametrize("name", LIGHT + HEAVY)
def test_fits_real_floes_and_serves_every_command(name, crops, tmp_path):
    steps = STEPS.get(name, USUAL_STEPS)
    config = from_scratch(name)
    config.augment = dict(mosaic=0.0, zoom=0.0, translate=0.0, flip_x=0.0, hsv=(0, 0, 0))
    settings = {"train_cfg.val_interval": steps, **CHEAPER.get(name, {})}
    options = TrainOptions(
        crops, tmp_path / "run", steps, img_size=SIDE, batch_size=CROPS, cfg_options=settings
    )
    weights = train(config, options) / "best.pth"

    assert run_test(weights, crops, "val", tmp_path / "test").summary()["mAP50"] >= 0.9
    images = sorted((crops / "images" / "val").iterdir())
    predict(Predictor(weights, runtime="torch"), images, tmp_path / "predict", draw=False)
    found = json.loads((tmp_path / "predict" / "predictions.json").read_text())["annotations"]
    assert len(found) >= 2 * CROPS
    measured = benchmark(weights, seconds=0.05, runtime="torch")
    assert measured.gflops > 0 and measured.latency_ms > 0
