"""Importing the runtimes' packages with their usage statistics off and no user file changed."""

import importlib
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from icedet.core.errors import require

_importing = threading.RLock()


@contextmanager
def _hidden(name: str) -> Iterator[None]:
    """Make ``import name`` fail for a while, unless it has been imported already."""
    with _importing:
        absent = name not in sys.modules
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
        try:
            yield
        finally:
            if absent:
                del sys.modules[name]


def import_openvino() -> Any:
    """Import OpenVINO without its converter, which is slow to load and reports each import."""
    with _hidden("openvino.tools.ovc"):
        return importlib.import_module("openvino")


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    onnxruntime = require("onnxruntime", "export")
    onnxruntime.disable_telemetry_events()  # Windows builds do not read the variable.
    return onnxruntime


def import_nncf() -> Any:
    os.environ["NNCF_CI"] = "1"
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime"
    import_openvino()
    with _hidden("openvino_telemetry"):
        return require("nncf", "export")
