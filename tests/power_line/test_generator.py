import numpy as np
import pytest

from icedet.data.generate.power_line import CLASS_NAMES, draw_power_line


def test_a_seed_fixes_the_picture():
    first, again, other = (draw_power_line(np.random.default_rng(s), 160, 96) for s in (1, 1, 2))
    assert all(np.array_equal(a, b) for a, b in zip(first, again, strict=True))
    assert not np.array_equal(first[0], other[0])


@pytest.mark.parametrize(("width", "height"), [(32, 32), (160, 90), (90, 160), (640, 64)])
def test_boxes_lie_inside_and_both_classes_occur(width, height):
    seen = set()
    for seed in range(6):
        rgb, boxes, labels = draw_power_line(np.random.default_rng(seed), width, height)
        assert rgb.shape == (height, width, 3) and rgb.dtype == np.uint8
        assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] <= (width, height)).all()
        assert (boxes[:, 2:] - boxes[:, :2] >= 2).all()
        seen |= {CLASS_NAMES[label] for label in labels}
    assert seen == {"mixed rime", "glaze"}


def test_rime_boxes_hold_something_white():
    rgb, boxes, labels = draw_power_line(np.random.default_rng(3), 640, 180)
    rime = boxes[labels == CLASS_NAMES.index("mixed rime")].astype(int)
    assert len(rime)
    for left, top, right, bottom in rime:
        assert np.percentile(rgb[top:bottom, left:right], 85) > np.median(rgb) + 30
