"""Training speed of icedet, Ultralytics and stock MMYOLO: YOLOv8n, same data, same threads.

icedet and Ultralytics do the whole run. The other rows give a rate, from a short one.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import harness
import torch
from trainers import Case, print_runs

from icedet.engine.optimizer import compute_dtype

CONFIGS = {"dense": "yolov8_n_sea-ice", "sparse": "yolov8_n_power-line"}
PAPER_CONFIGS = {"dense": "improved-yolov8_n_sea-ice", "sparse": "hcdfi_n_power-line"}
CASES = ("dense:256:20", "sparse:256:5", "dense:640:3", "sparse:640:3")
EXTRAS = ("float32", "paper", "mmyolo")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--dense", type=Path, help="a set with tens of objects per image")
    parser.add_argument("--sparse", type=Path, help="a set with a few objects per image")
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="LABELS:SIDE:EPOCHS")
    parser.add_argument("--extras", nargs="*", default=EXTRAS, choices=EXTRAS)
    parser.add_argument("--short-epochs", type=int, default=2)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--keep", type=Path, help="a new folder in which to keep the runs")
    args = parser.parse_args()

    dtype = compute_dtype("auto", "cuda" if torch.cuda.is_available() else "cpu")
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for text in args.cases:
            labels, side, epochs = text.split(":")
            if getattr(args, labels) is None:
                parser.error(f"The case {text} needs --{labels}.")
            folder = (args.keep or Path(scratch)) / labels
            if not folder.exists():
                Case.prepare(getattr(args, labels), folder)
            case = Case(
                folder, int(epochs), int(side), args.batch_size, args.threads, args.peer_python
            )
            short = replace(case, epochs=args.short_epochs)
            name = f"icedet, {str(dtype).removeprefix('torch.')}"
            runs = {name: case.icedet("icedet", CONFIGS[labels]), "Ultralytics": case.ultralytics()}
            if "float32" in args.extras and dtype != torch.float32:
                options = ["precision=float32"]
                runs["icedet, float32"] = short.icedet("float32", CONFIGS[labels], options)
            if "paper" in args.extras:
                runs[PAPER_CONFIGS[labels]] = short.icedet("paper", PAPER_CONFIGS[labels])
            if "mmyolo" in args.extras:
                runs["MMYOLO"] = short.mmyolo()
            title = f"{labels} labels, {side} px"
            print_runs(title, runs)
            figures[title] = runs
    harness.save(args, figures)


if __name__ == "__main__":
    main()
