"""How soon icedet's floe model reaches the mAP50-95 that default Ultralytics ends with.

Ultralytics' YOLOv8n trains for its default 100 epochs. icedet then makes whole runs of 1, 2, 4, ...
epochs until one scores as well. Times are of whole processes, and one evaluator scores both.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import harness
from trainers import Case

from icedet.core.detections import Detections
from icedet.data.loading import load_labels
from icedet.evaluation.metric import evaluate

IMG_SIZE, PEER_BATCH_SIZE = 256, 16
EPOCHS = (1, 2, 4, 8, 16, 32, 64)


def peer_run(case: Case) -> dict[str, Any]:
    run = case.ultralytics()
    labels = load_labels(case.folder / "yolo")
    samples = labels.splits["val"]
    weights = case.work_dir("ultralytics") / "weights" / "last.pt"
    command = [case.peer_python, harness.PEERS / "ultralytics_boxes.py", weights, IMG_SIZE]
    rows = harness.measure([*command, *(one.image for one in samples)], case.threads).result
    found = [Detections(*columns, labels.classes) for columns in rows]
    return {**run, "mAP50_95": evaluate(samples, found, labels.classes).summary()["mAP50_95"]}


def own_run(data: Path, work_dir: Path, epochs: int, threads: int) -> dict[str, Any]:
    command = ["train", "icedet_n_sea-ice", "--data", data, "--work-dir", work_dir]
    run = harness.measure([*harness.ICEDET, *command, "--epochs", epochs], threads)
    score = json.loads((work_dir / "metrics.json").read_bytes())["mAP50_95"]
    return {"epochs": epochs, "seconds": round(run.seconds, 1), "mAP50_95": score}


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the floe chips")
    parser.add_argument("--peer-epochs", type=int, default=100)
    parser.add_argument("--work-dir", type=Path, help="a new folder that keeps the runs")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder, threads = arguments.work_dir or Path(scratch), arguments.threads
        Case.prepare(arguments.data, folder)
        settings = (arguments.peer_epochs, IMG_SIZE, PEER_BATCH_SIZE, threads)
        peer = peer_run(Case(folder, *settings, arguments.peer_python))
        print(f"Ultralytics: {peer}", flush=True)
        figures: dict[str, Any] = {"ultralytics": peer, "icedet": [], "share_of_time": None}
        for epochs in EPOCHS:
            run = own_run(arguments.data, folder / f"icedet-{epochs}", epochs, threads)
            figures["icedet"].append(run)
            print(f"icedet: {run}", flush=True)
            if run["mAP50_95"] >= peer["mAP50_95"]:
                figures["share_of_time"] = round(run["seconds"] / peer["seconds"], 3)
                break
    print(f"Share of Ultralytics' time: {figures['share_of_time'] or 'never reached'}")
    harness.save(arguments, figures)


if __name__ == "__main__":
    main()
