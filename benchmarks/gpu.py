"""Check and time training and prediction on a GPU, beside Ultralytics, on generated data.

It needs no network and no geospatial package. Without a GPU, `--tiny` proves the script.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import harness
import torch
from trainers import Case, print_runs

from icedet.data.generate.sets import generate_set

ROOT = Path(__file__).parents[1]
CONFIG = "yolov8_n_sea-ice"
# Side: generated images and epochs.
SIZES = {256: (600, 8), 640: (200, 6)}
TINY_SIZES = {64: (20, 2)}


def variants(cuda: bool) -> dict[str, list[str]]:
    backend = "cudagraphs" if cuda else "eager"
    return {
        "icedet": [],
        "icedet, device_augment": ["device_augment=True"],
        f"icedet, both, {backend}": ["device_augment=True", f"compile_step={backend}"],
    }


class Attempts:
    """Runs measurements until a deadline. One that fails is reported and costs no other."""

    def __init__(self, minutes: float) -> None:
        self.deadline = time.monotonic() + 60 * minutes
        self.failures: list[str] = []

    def __call__(self, name: str, job: Callable[[], Any]) -> Any:
        if time.monotonic() > self.deadline:
            print(f"{name}: skipped, out of time")
            return None
        try:
            return job()
        except subprocess.CalledProcessError:
            print(f"{name}: FAILED")
            self.failures.append(name)
            return None


def predict(case: Case) -> dict[str, Any]:
    """Time both products from files to boxes with the weights that Ultralytics trained."""
    theirs, ours = case.work_dir("ultralytics") / "weights/last.pt", case.folder / "imported.pth"
    importer = [sys.executable, ROOT / "tools/import_ultralytics.py", theirs]
    harness.measure([*importer, ours], case.threads)
    script, images = harness.PEERS / "default_predict.py", case.folder / "coco/images/train"
    products = {"icedet": (sys.executable, ours), "Ultralytics": (case.peer_python, theirs)}
    figures = {}
    for name, (python, weights) in products.items():
        command = [python, script, name, weights, images, case.img_size]
        figures[name] = harness.measure(command, case.threads).result
    rates = [figures[name]["images_per_s"] for name in products]
    print(f"Prediction: {rates[0]:.0f} against {rates[1]:.0f} images/s, {rates[0] / rates[1]:.2f}x")
    return figures


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--tiny", action="store_true", help="a few 64 px images")
    parser.add_argument("--minutes", type=float, default=6.5, help="nothing starts after this")
    args = parser.parse_args()
    cuda, attempt = torch.cuda.is_available(), Attempts(args.minutes)
    figures: dict[str, Any] = {"gpu": torch.cuda.get_device_name() if cuda else None}
    print(f"GPU: {figures['gpu'] or 'none, so these are CPU figures'}")

    with tempfile.TemporaryDirectory() as scratch:
        for side, (count, epochs) in (TINY_SIZES if args.tiny else SIZES).items():
            folder = Path(scratch, str(side))
            generate_set("floes", folder / "drawn", count, side, look="dark")
            Case.prepare(folder / "drawn", folder)
            case = Case(folder, epochs, side, 16, args.threads, args.peer_python)
            jobs = {"Ultralytics": case.ultralytics}
            for index, (name, options) in enumerate(variants(cuda).items()):
                jobs[name] = partial(case.icedet, f"icedet{index}", CONFIG, options)
            runs = {name: run for name, job in jobs.items() if (run := attempt(name, job))}
            figures[f"training, {side} px"] = runs
            if {"Ultralytics", "icedet"} <= {*runs}:
                print_runs(f"Training, {side} px", runs)
                rates = attempt("prediction", partial(predict, case))
                figures[f"prediction, {side} px"] = rates
    if cuda:
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", ROOT / "tests"]
        attempt("CUDA tests", partial(subprocess.run, tests, check=True))
    harness.save(args, figures)
    sys.exit(f"Failed: {', '.join(attempt.failures)}" if attempt.failures else 0)


if __name__ == "__main__":
    main()
