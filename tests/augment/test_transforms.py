import pickle

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import pseudo_collate

from icedet.core.errors import IcedetError
from icedet.core.letterbox import PAD_VALUE
from icedet.core.sizes import SIZE_CLASSES, size_labels
from icedet.data.cache import ArrayCache
from icedet.data.dataset import LabelledImages
from icedet.data.device import DeviceRenderer
from icedet.data.samplers import Draw, DrawSampler
from icedet.data.transforms import training_pipeline
from training_sets import write_rectangles

GEOMETRY = dict(mosaic=0.7, zoom=0.5, translate=0.1, flip_x=0.5, flip_y=0.5, transpose=0.5)
seeds = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_rectangles(tmp_path_factory.mktemp("set"), sizes=((96, 96), (96, 60), (72, 96)))


def dataset(root, img_size=96, native_scale=False, on_device=False, **augment):
    pipeline = training_pipeline(augment, img_size, (32, 128), on_device)
    return LabelledImages(
        str(root), "train", SIZE_CLASSES, img_size, native_scale, pipeline=pipeline
    )


def draw(images, seed, mix=True):
    item = images[Draw(seed % len(images), (seed, 0, 0), mix)]
    return item["inputs"].permute(1, 2, 0).numpy(), item["data_samples"]


@pytest.mark.parametrize(("img_size", "native"), [(96, False), (128, False), (64, True)])
def test_boxes_and_masks_follow_the_pixels_through_every_transform(root, img_size, native):
    images = dataset(root, img_size, native, **GEOMETRY, copy_paste=0.5, masks=True)

    @given(seeds)
    def check(seed):
        picture, sample = draw(images, seed)
        bright, instances = picture[..., 2] > 128, sample.instance_map.numpy()
        boxes = sample.gt_instances.bboxes.numpy()
        assert ((boxes >= 0) & (boxes <= img_size)).all()
        assert (bright != (instances != 0)).mean() < 0.06
        for number, box in enumerate(boxes, 1):
            rows, columns = np.nonzero(instances == number)
            if len(rows):  # A pasted object may hide a part, but nothing lies outside the box.
                assert (box[:2] - 1.5 <= (columns.min(), rows.min())).all()
                assert (box[2:] + 1.5 >= (columns.max() + 1, rows.max() + 1)).all()
            x1, y1, x2, y2 = np.rint(box).astype(int) + np.array([1, 1, -1, -1])
            inside = bright[y1:y2, x1:x2]
            assert inside.sum() >= 0.9 * inside.size  # A pasted object has a dim rim.

    check()


def test_without_zoom_boxes_are_exactly_the_bright_pixels(root):
    images = dataset(root, **{**GEOMETRY, "zoom": 0}, masks=True)

    @given(seeds)
    def check(seed):
        picture, sample = draw(images, seed)
        covered = sample.instance_map.numpy() == -1
        for x1, y1, x2, y2 in sample.gt_instances.bboxes.numpy().round().astype(int):
            covered[y1:y2, x1:x2] = True
        assert np.array_equal(covered, picture[..., 2] == 255)

    check()


def test_a_native_crop_lies_inside_the_image(root):
    images = dataset(root, 32, native_scale=True)
    assert not any((draw(images, seed)[0] == PAD_VALUE).any() for seed in range(20))


def test_sizes_are_relabelled_in_source_pixels(root):
    images = dataset(root, 192, **GEOMETRY, mixup=0.5, copy_paste=0.5, relabel_sizes=True)
    for seed in range(20):
        truth = draw(images, seed)[1].gt_instances
        assert truth.labels.tolist() == size_labels(truth.bboxes.numpy() / 2 + 0.0).tolist()


def test_mixing_adds_objects_until_it_is_switched_off(root):
    for augment in ({"mixup": 1.0}, {"copy_paste": 1.0}):
        images = dataset(root, **augment)
        assert max(len(draw(images, seed)[1].gt_instances) for seed in range(24)) > 2
        assert {len(draw(images, seed, False)[1].gt_instances) for seed in range(24)} == {2}


def test_a_draw_decides_the_picture(root):
    images = dataset(root, **GEOMETRY, hsv=(0.1, 0.7, 0.4), mixup=0.5)
    first, other, again = (draw(images, seed)[0] for seed in (1, 7, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("hsv", "tolerance"), [(None, 1), ((0.1, 0.7, 0.4), 8)])
def test_the_device_draws_what_the_cpu_draws(root, device, hsv, tolerance):
    augment = dict(**GEOMETRY, mixup=0.5, copy_paste=0.5, hsv=hsv)
    on_cpu, planned = dataset(root, **augment), dataset(root, on_device=True, **augment)
    draws = [Draw(index % 6, (index, 0, 0)) for index in range(12)]
    batch = DeviceRenderer(planned, torch.device(device))(
        pseudo_collate([planned[d] for d in draws])
    )
    expected = torch.stack([on_cpu[one]["inputs"] for one in draws])
    difference = (batch["inputs"].cpu().int() - expected).abs().float()
    if cv2.__version__.startswith("4."):  # Its warps may sample in steps of 1/32 px.
        tolerance = max(tolerance, 3)
    assert difference.quantile(0.999) <= tolerance
    assert difference.mean() < 0.6


def test_a_misspelt_recipe_key_is_refused():
    with pytest.raises(IcedetError, match="no key 'mosiac'"):
        training_pipeline({"mosiac": 1}, 64)


@pytest.mark.parametrize(("count", "drawn"), [(3, 4), (8, 8), (9, 12)])
def test_an_epoch_holds_every_image_in_whole_batches(count, drawn):
    draws = list(DrawSampler(range(count), batch_size=4, seed=1))
    assert len({one.entropy for one in draws}) == drawn
    assert {one.image for one in draws} == set(range(count))


def test_the_cache_stays_within_its_budget():
    cache, loads = ArrayCache(250), []
    for key in [0, 1, 2, 3] * 2:
        cache.get(key, lambda key=key: loads.append(key) or np.zeros(100, np.uint8))
    assert (cache.used_bytes, loads) == (200, [0, 1, 2, 3, 2, 3])
    assert pickle.loads(pickle.dumps(cache)).used_bytes == 0
