import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icedet.core.detections import Detections
from icedet.core.outlines import floes_from_maps
from icedet.core.spec import ModelSpec


def squares(count, asked):
    """Square i has its corner at (i, i). ``asked`` collects the rows that get traced."""
    boxes = np.arange(count)[:, None] + np.array([0, 0, 1, 1])

    def trace(rows):
        asked.extend(rows.tolist())
        return [boxes[row].reshape(2, 2).astype(np.float32) for row in rows]

    return Detections(boxes, np.ones(count), np.zeros(count), ("floe",), trace)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_outlines_follow_their_boxes_and_only_those_read_are_traced(counts, seed):
    rng, asked = np.random.default_rng(seed), []
    parts = [squares(count, asked).transformed(offset=(10 * count, 0)) for count in counts]
    found = Detections.concatenate(parts).transformed(scale=(2, 3))
    found = found[rng.permutation(len(found))][::2]
    assert not asked
    assert [ring.ravel().tolist() for ring in found.outlines] == found.boxes.tolist()
    assert len(asked) == len(found)


def test_a_result_is_pickled_before_its_outlines_are_read():
    maps = np.zeros((3, 40, 40), np.uint8)
    maps[:, 2:12, 3:13] = maps[:, 20:35, 20:30] = 255
    found = floes_from_maps(maps, ModelSpec(("floe",), 0), 0.5).transformed(offset=(100, 0))
    found = pickle.loads(pickle.dumps(Detections.concatenate([found, found])[3]))
    (ring,) = found.outlines
    assert [*ring.min(axis=0), *ring.max(axis=0)] == [120, 20, 130, 35]
