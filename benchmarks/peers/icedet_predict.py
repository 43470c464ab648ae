"""Time icedet's Python interface in a process of its own. Takes and prints JSON."""

import json
import sys

from folder_timing import time_folders

import icedet


def main() -> None:
    job = json.loads(sys.argv[1])
    models = {
        name: icedet.load(
            path, score_thr=None if name == "floes" else job["score_thr"], device="cpu"
        )
        for name, path in job["models"].items()
    }
    ways = {
        name: lambda f, model=model: map(len, model.stream(f)) for name, model in models.items()
    }
    ways["int8 calls"] = lambda f: (len(models["int8"](path)) for path in sorted(f.iterdir()))
    if floes := models.get("floes"):
        ways["floes with outlines"] = lambda f: (len(one.outlines) for one in floes.stream(f))
    print(json.dumps(time_folders(ways, job["folders"])))


if __name__ == "__main__":
    main()
