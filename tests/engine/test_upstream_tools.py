import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from icedet.cli import mmdet_flags
from icedet.core.errors import IcedetError
from icedet.engine.upstream import run_tool


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_our_test_tool_repeats_the_runs_metrics(finished_run, rectangles, tmp_path):
    flags = ["--work-dir", tmp_path, "--data", rectangles, "--out", tmp_path / "boxes.pkl"]
    arguments = ["improved-yolov8_n_sea-ice", finished_run / "best.pth", *flags]
    mmdet_flags.test_tool(list(map(str, arguments)))
    assert metrics(tmp_path) == metrics(finished_run)
    assert len(pickle.loads((tmp_path / "boxes.pkl").read_bytes())) == 5


@pytest.mark.slow
def test_our_test_tool_flips_and_draws(finished_run, tmp_path):
    for name, flags in {"tta": ["--tta"], "drawn": ["--show-dir", tmp_path / "pictures"]}.items():
        run = [finished_run / "config.py", finished_run / "best.pth", "--work-dir", tmp_path / name]
        mmdet_flags.test_tool(list(map(str, run + flags)))
        assert metrics(tmp_path / name)["mAP50"] > metrics(finished_run)["mAP50"] / 2
    assert len(list((tmp_path / "pictures").glob("*.png"))) == 5


def test_mmdetections_test_tool(finished_run, tmp_path):
    arguments = [finished_run / "config.py", finished_run / "best.pth", "--work-dir", tmp_path]
    run_tool("mmdet", "test", list(map(str, arguments)))
    (log,) = tmp_path.glob("*/*.log")
    assert f"'mAP50': {metrics(finished_run)['mAP50']}" in log.read_text()


def test_a_config_that_does_not_fit_the_checkpoint_is_an_error(finished_run, rectangles, tmp_path):
    from mmdet.apis import DetInferencer

    weights = str(finished_run / "best.pth")
    with pytest.raises(IcedetError, match="does not fit"):
        run_tool(
            "mmdet", "test", ["yolov8_n_sea-ice", weights, f"--work-dir={tmp_path}"], rectangles
        )
    other = tmp_path / "config.py"
    other.write_text(
        f"_base_ = {str(finished_run / 'config.py')!r}\nmodel = dict(bbox_head=dict(num_classes=2))"
    )
    with pytest.raises(IcedetError, match="does not fit"):
        DetInferencer(str(other), weights, device="cpu")


def test_det_inferencer_gives_our_boxes(finished_run, rectangles):
    from mmdet.apis import DetInferencer

    import icedet

    image, weights = str(rectangles / "images/val/1.png"), str(finished_run / "best.pth")
    inferencer = DetInferencer(str(finished_run / "config.py"), weights, device="cpu")
    (theirs,) = inferencer(image)["predictions"]
    ours = icedet.load(weights, runtime="torch", precision="float32", score_thr=0.001)(image)
    np.testing.assert_allclose(theirs["bboxes"][:3], ours.boxes[:3], atol=0.05)


@pytest.mark.slow
def test_get_flops(finished_run, capsys):
    run_tool("mmdet", "get_flops", [str(finished_run / "config.py"), "--num-images", "1"])
    assert "Params: 3.025M" in capsys.readouterr().out


@pytest.mark.parametrize("task", ["dataloader", "dataset"])
def test_mmdetections_data_benchmarks(rectangles, tmp_path, task, monkeypatch):
    lines = []
    monkeypatch.setattr("mmdet.utils.benchmark.print_log", lambda line, *_: lines.append(line))
    flags = ["--task", task, "--dataset-type", "train", "--max-iter", "1", "--num-warmup", "0"]
    run_tool(
        "mmdet", "benchmark", ["yolov8_n_sea-ice", *flags, f"--work-dir={tmp_path}"], rectangles
    )
    assert any(line.startswith("Overall fps") for line in lines)


def test_an_unknown_tool_lists_the_others():
    with pytest.raises(IcedetError, match="get_flops"):
        run_tool("mmdet", "flops", [])


@pytest.mark.slow
def test_importing_upstream_leaves_transformers_alone():
    script = "import icedet.engine.train, sys; sys.exit('transformers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
