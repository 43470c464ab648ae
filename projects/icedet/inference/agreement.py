"""Checking that two runtimes compute the same function."""

import cv2
import numpy as np

from icedet.core.errors import IcedetError
from icedet.core.letterbox import padded_size
from icedet.inference.info import OUTPUTS
from icedet.inference.runtimes.base import Batch, Runtime

TOLERANCES = {"boxes": 0.05, "scores": 2e-3, "image_index": 0, "maps": 2e-3}
# A size rule with a hard limit may tip a box that lies right on it, and in a barely trained
# network rounding may tip the choice between two far-apart bins. A wrong graph moves far more.
TIPPED_SHARE = {"boxes": 0.005, "scores": 0.005}


def check_agreement(reference: Runtime, candidate: Runtime) -> None:
    """Compare every candidate box, before suppression, or every pixel of the maps.

    The batch size, shape and scales differ from those that a graph is traced with, which shows
    any that tracing took for constants.
    """
    width, height = padded_size(192, 80, reference.info.spec.pad_multiple)
    blots = np.random.default_rng(0).integers(0, 256, (2, 7, 17, 3), np.uint8)
    images = np.stack([reference.info.bands(cv2.resize(one, (width, height))) for one in blots])
    scales = np.array([[1, 1], [0.5, 0.4]], np.float32)
    batch = Batch(images, scales, [(width, height), (2 * width, 5 * height // 2)], score_thr=0)
    outputs = zip(reference.run(batch), candidate.run(batch), strict=True)
    for name, (wanted, got) in zip(OUTPUTS[reference.info.kind], outputs, strict=True):
        if wanted.shape != got.shape:
            raise IcedetError(f"its {name} have the shape {got.shape}, not {wanted.shape}")
        errors = np.abs(wanted - got)
        if np.mean(~(errors <= TOLERANCES[name])) > TIPPED_SHARE.get(name, 0):
            raise IcedetError(f"its {name} differ from the source's by up to {errors.max():.3g}")
