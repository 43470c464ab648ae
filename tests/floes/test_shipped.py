from pathlib import Path

import cv2
import numpy as np
import pytest

import icedet
from icedet.core.boxes import pairwise_iou
from icedet.core.outlines import HALO_PX, measure_regions
from icedet.data.generate.floes import draw_floes
from icedet.inference import testing
from icedet.inference.predictor import Predictor


@pytest.fixture(scope="module")
def floes():
    return icedet.load("floes")


def test_the_weights_are_small_and_both_files_hold_one_model(floes):
    files = (Path(icedet.__file__).parent / "weights").glob("floes.*")
    assert sum(file.stat().st_size for file in files) < 12e6
    rgb = draw_floes(np.random.default_rng(0), 96, 96, "pack")[0]
    on_torch = Predictor("floes", runtime="torch", device="cpu", precision="float32")
    assert on_torch.spec == floes.spec
    assert np.abs(next(on_torch.maps([rgb])) - next(floes.maps([rgb]))).mean() < 0.01


@pytest.mark.parametrize("look", ["dark", "blue", "pack", "jammed"])
def test_it_finds_generated_floes(floes, look):
    rgb, instances = draw_floes(np.random.default_rng(11), 320, 256, look, exponent=2.5)
    truth = measure_regions(instances)[0].astype(np.float32)
    clear = truth[(truth[:, 2:] - truth[:, :2]).min(axis=1) >= 12]
    found = floes(rgb)
    assert len(found.outlines) == len(found)
    assert (pairwise_iou(clear, found.boxes).max(axis=1) > 0.5).mean() > 0.6
    assert (pairwise_iou(truth, found.boxes).max(axis=0) > 0.5).mean() > 0.7


@pytest.mark.parametrize("colour", [(0, 0, 0), (20, 35, 60), (46, 53, 63), (89, 107, 128)])
def test_open_water_has_no_floes(floes, colour):
    noise = np.random.default_rng(0).normal(0, 1.5, (256, 256, 1))
    assert len(floes((noise + colour).clip(0, 255).astype(np.uint8))) == 0


@pytest.mark.parametrize("ice", [(235, 237, 240), (190, 195, 198)])
def test_a_featureless_floe_wider_than_the_receptive_field_is_whole(floes, ice):
    rgb = cv2.circle(np.full((512, 512, 3), (30, 42, 62), np.uint8), (256, 256), 220, ice, -1)
    found = floes(rgb)
    assert found.boxes == pytest.approx(np.array([[36, 36, 477, 477]]), abs=2)
    assert cv2.contourArea(found.outlines[0]) == pytest.approx(np.pi * 220**2, rel=0.02)


def test_water_beside_a_black_border_stays_water(floes):
    rgb, instances = draw_floes(np.random.default_rng(2), 256, 256, "blue", cover=0.1)
    rgb[:, :12] = instances[:, :12] = 0
    assert sum(map(cv2.contourArea, floes(rgb).outlines)) < 1.3 * (instances > 0).sum()


def test_the_halo_is_enough(floes):
    rgb = draw_floes(np.random.default_rng(4), 384, 192, "pack")[0]
    whole, window = floes.maps([rgb, rgb[:, 96:]])
    differs = (whole[:2, :, 96 + HALO_PX :] > 0.5) != (window[:2, :, HALO_PX:] > 0.5)
    assert differs.mean() < 1e-3


def test_it_scores_what_its_card_says(floes, real_data):
    summary = testing.test(floes, real_data / "floes").summary()
    assert (summary["mAP50"], summary["mAP50_95"]) == pytest.approx((0.895, 0.745), abs=0.02)
