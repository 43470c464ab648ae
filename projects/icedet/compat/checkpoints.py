"""Two upstream faults in loading checkpoints.

MMEngine pickles its ``HistoryBuffer``, and with it ``getattr``, so torch's safe loader refuses its
files. And when weights do not fit the model, it prints a note and goes on with random ones.
"""

import os
import zipfile
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import checkpoint as upstream

from icedet.core.errors import IcedetError

MUST_FIT = "icedet.must_fit"
"""A key in a state dict's ``_metadata``. Such weights load whole or not at all."""


class Inert:
    """Takes the place of every pickled class and function that torch does not vouch for."""

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_pickled(filename: str | os.PathLike[str], map_location: Any = "cpu") -> Any:
    """Read a torch file's tensors and plain data, running no code from it."""
    path = Path(filename).expanduser()
    serialization = torch.serialization
    zipped = zipfile.is_zipfile(path)  # Files from before torch 1.6 cannot be scanned.
    foreign = serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
    stand_ins: list[Any] = [(type(name, (Inert,), {}), name) for name in foreign]
    with serialization.safe_globals(stand_ins):
        content = torch.load(path, map_location=map_location, weights_only=True)
    if isinstance(content, dict) and "message_hub" in content:
        content["message_hub"]["log_scalars"] = {}  # Inert by now; only the log's averages use it.
    return content


def misfits(module: torch.nn.Module, weights: dict[str, torch.Tensor]) -> list[str]:
    """Describe each tensor that only one side has, or that has two shapes."""
    wanted = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    stored = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    return [
        f"{name} is {stored.get(name, 'absent')} in the checkpoint and "
        f"{wanted.get(name, 'absent')} in the model"
        for name in {**wanted, **stored}
        if wanted.get(name) != stored.get(name)
    ]


def load_safely_and_strictly() -> None:
    lenient = upstream.load_state_dict

    def load_state_dict(module: Any, state_dict: Any, *args: Any, **kwargs: Any) -> None:
        if MUST_FIT in getattr(state_dict, "_metadata", ()):
            model = module.module if isinstance(module, upstream.BaseTTAModel) else module
            if problems := misfits(model, state_dict):
                raise IcedetError(
                    f"The config does not fit the checkpoint in {len(problems)} tensors: "
                    f"{problems[0]}. Use the config.py of the run that wrote it."
                )
        lenient(module, state_dict, *args, **kwargs)

    upstream.load_state_dict = load_state_dict
    upstream.CheckpointLoader.register_scheme("", read_pickled, force=True)
