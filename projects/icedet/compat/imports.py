"""Upstream fault: MMEngine and MMDetection import transformers whenever it is installed.

They want it for one optimiser and for text-prompted detectors, whose imports fail anyway on
transformers 5. The attempt costs every start several seconds.
"""

import gc
import importlib
import sys


def import_upstream() -> None:
    """Import the upstream models with transformers hidden and garbage collection paused."""
    hide, collecting = "transformers" not in sys.modules, gc.isenabled()
    if hide:
        sys.modules["transformers"] = None  # type: ignore[assignment]
    gc.disable()
    try:
        importlib.import_module("mmyolo.models")
    finally:
        if hide:
            del sys.modules["transformers"]
        if collecting:
            gc.enable()
