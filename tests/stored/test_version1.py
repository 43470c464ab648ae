"""Files that release 0.1.0 wrote: its floe model, as a checkpoint and as an INT8 export."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import icedet
from icedet.core.errors import IcedetError
from icedet.engine.run_folder import require_same_run

FOLDER = Path(__file__).parent / "version1"


@pytest.mark.parametrize(
    ("name", "runtime"), [("floes.pth", "torch"), ("floes.pth", "auto"), ("floes.onnx", "auto")]
)
def test_they_open_and_find_a_floe(name, runtime):
    rgb = cv2.circle(np.full((96, 128, 3), 40, np.uint8), (60, 50), 20, (220, 222, 224), -1)
    model = icedet.load(FOLDER / name, runtime=runtime, device="cpu")
    found = model(rgb)
    assert (model.class_names, model.score_thr) == (("small", "medium", "large"), 0.35)
    assert found.boxes == pytest.approx(np.array([[40, 30, 81, 71]]), abs=1)
    assert found.labels.tolist() == [1]


def test_a_run_is_not_resumed_into_a_network_that_has_since_changed(tmp_path):
    earlier = {"data_fingerprint": "", "settings": {"model.type": '"a"'}}
    require_same_run(tmp_path, earlier, earlier | {"settings": earlier["settings"] | {"ema": "1"}})
    changed = earlier | {"settings": earlier["settings"] | {"model.backbone.contrast": "true"}}
    with pytest.raises(IcedetError, match=r"contrast = nothing, not true.*own config\.py"):
        require_same_run(tmp_path, earlier, changed)
