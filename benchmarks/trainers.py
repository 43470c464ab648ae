"""One training run of each product, as a process of its own, on the same images."""

import json
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
import numpy as np


@dataclass
class Case:
    """A data set, saved under ``folder`` as ``coco`` and as ``yolo``, and a run's settings."""

    folder: Path
    epochs: int
    img_size: int
    batch_size: int
    threads: int
    peer_python: str

    @staticmethod
    def prepare(data: Path, folder: Path) -> None:
        for name in ("coco", "yolo"):
            convert = ["data", "convert", data, "--format", name, "--out", folder / name]
            harness.measure([*harness.ICEDET, *convert], threads=1)

    def icedet(self, name: str, config: str, options: Sequence[str] = ()) -> dict[str, Any]:
        flags = [word for option in options for word in ("--cfg-options", option)]
        run = self._run([*harness.ICEDET, "train", config, *flags], "coco", name)
        history = json.loads((self.work_dir(name) / "history.json").read_bytes())
        return self._figures(run, [record["seconds"] for record in history])

    def ultralytics(self) -> dict[str, Any]:
        script = harness.PEERS / "ultralytics_train.py"
        run = self._run([self.peer_python, script], "yolo/data.yaml", "ultralytics")
        return {**self._figures(run, run.result["epoch_ends"]), "version": run.result["version"]}

    def mmyolo(self) -> dict[str, Any]:
        run = self._run([sys.executable, harness.PEERS / "mmyolo_train.py"], "coco", "mmyolo")
        return {**self._figures(run, run.result["epoch_ends"]), "version": run.result["version"]}

    def work_dir(self, name: str) -> Path:
        return self.folder / f"{name}-{self.img_size}"

    def _run(self, command: list[Any], data: str, name: str) -> harness.Measured:
        flags = ["--data", self.folder / data, "--work-dir", self.work_dir(name)]
        flags += ["--epochs", self.epochs, "--img-size", self.img_size]
        return harness.measure([*command, *flags, "--batch-size", self.batch_size], self.threads)

    def _figures(self, run: harness.Measured, epoch_ends: Sequence[float]) -> dict[str, Any]:
        """The rate is that of the median epoch after the first."""
        images = json.loads((self.folder / "coco/annotations/train.json").read_bytes())["images"]
        durations = np.diff([0, *epoch_ends]).tolist()
        return {
            "epochs": self.epochs,
            "images_per_s": round(len(images) / statistics.median(durations[1:] or durations), 2),
            "seconds": round(run.seconds, 1),
            "peak_mb": round(run.peak_mb),
        }


def print_runs(title: str, runs: dict[str, dict[str, Any]]) -> None:
    """Print each run with its speed relative to Ultralytics, by rate and by whole run."""
    print(f"\n{title}\n{'':28}  epochs  images/s  whole run s  peak MB  x rate  x whole run")
    peer = runs["Ultralytics"]
    for name, run in runs.items():
        comparable = run["epochs"] == peer["epochs"]
        whole = f"{peer['seconds'] / run['seconds']:.2f}" if comparable else "-"
        print(
            f"{name:28}{run['epochs']:8}{run['images_per_s']:10.1f}{run['seconds']:13.1f}"
            f"{run['peak_mb']:9}{run['images_per_s'] / peer['images_per_s']:8.2f}{whole:>13}",
            flush=True,
        )
