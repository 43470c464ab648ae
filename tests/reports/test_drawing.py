import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icedet.core import fonts
from icedet.core.detections import Detections
from icedet.core.drawing import class_colour, contact_sheet, draw_detections, draw_preview


def blank(width=200, height=120):
    return np.zeros((height, width, 3), np.uint8)


def one_box(name="floe", outlines=None):
    return Detections([[40, 40, 100, 90]], [0.9], [1], ("other", name), outlines)


def test_a_box_lies_on_its_own_pixels_and_the_input_is_left_alone():
    image = blank()
    drawn = draw_detections(image, one_box())
    assert not image.any()
    assert np.flatnonzero(drawn[60].any(1)).tolist() == [40, 99]
    assert tuple(drawn[89, 70]) == class_colour(1)
    assert drawn[28:40, 40:80].any() and not drawn[90:].any()


def test_an_outline_replaces_the_box():
    ring = np.array([[70, 40], [100, 65], [70, 90], [40, 65]], np.float32)
    drawn = draw_detections(blank(), one_box(outlines=[ring]))
    assert drawn[65, 40].any() and not drawn[89, 40].any()


def test_captions_replace_class_names():
    captioned = draw_detections(blank(), one_box(), captions=["#12 glaze"])
    np.testing.assert_array_equal(captioned, draw_detections(blank(), one_box("#12 glaze")))


def test_dense_small_boxes_get_a_key_and_no_tags():
    corners = np.mgrid[20:180:16, 20:90:16].reshape(2, -1).T
    count = len(corners)
    found = Detections(np.hstack([corners, corners + 12]), [0.9] * count, [0] * count, ["small"])
    drawn = draw_detections(blank(), found).any(2)
    assert drawn[:100].sum() == count * 44
    assert drawn[-1, :20].all()


def test_names_in_other_scripts_are_drawn_and_differ():
    glaze, rime = (draw_detections(blank(), one_box(name)) for name in ("雨凇", "雾凇"))
    assert (glaze != rime).any()


def test_a_name_that_no_font_has_is_spelt_out_and_reported(monkeypatch, capsys):
    monkeypatch.setattr(fonts, "_installed_fonts", lambda: [fonts.default_font()])
    assert fonts.legible.__wrapped__("覆冰")[0] == r"\u8986\u51b0"
    assert "No installed font" in capsys.readouterr().err
    assert fonts.legible.__wrapped__("лёд")[0] == "лёд"


@given(
    st.integers(1, 60),
    st.integers(1, 60),
    st.lists(st.tuples(*[st.integers(-50, 100)] * 4), max_size=20),
    st.text(st.characters(codec="ascii"), max_size=30),
)
def test_any_boxes_and_names_on_any_image(width, height, boxes, name):
    found = Detections(boxes, [0.5] * len(boxes), [0] * len(boxes), [name])
    assert draw_detections(blank(width, height)[..., ::-1], found).shape == (height, width, 3)
    assert max(draw_preview(blank(width, height), found, 64).shape) == 64


@pytest.mark.parametrize("captions", [None, ["a", "b", "c" * 200]])
def test_contact_sheet_holds_every_image_and_shrinks_large_ones(captions):
    sizes = {1: (40, 20), 2: (20, 40), 3: (1024, 512)}
    images = [blank(*size) + np.uint8([value, 0, 0]) for value, size in sizes.items()]
    sheet = contact_sheet(images, captions)
    assert [(sheet == [value, 0, 0]).all(2).sum() for value in sizes] == [800, 800, 512 * 256]
