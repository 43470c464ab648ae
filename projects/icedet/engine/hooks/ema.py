"""A moving average of the weights whose memory grows with the run."""

from typing import Any

import torch
from mmengine.hooks import Hook
from torch import Tensor

from icedet.registry import HOOKS

MAX_MEMORY_STEPS = 10_000


@HOOKS.register_module()
class EMAHook(Hook):
    """Averages weights and norm statistics, and validates with the average.

    Args:
        window: The average's memory as a share of the steps so far, up to 10,000 steps (YOLO's
            decay of 0.9999). So it needs no ramp tuned to the length of the run.
    """

    def __init__(self, window: float = 0.05) -> None:
        self.window = window
        self.average: dict[str, Tensor] = {}

    def before_train(self, runner: Any) -> None:
        state = runner.network.state_dict()
        live = {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}
        self._live = list(live.values())
        resumed = self.average
        self.average = {name: tensor.clone() for name, tensor in live.items()}
        for name in resumed.keys() & live.keys():
            self.average[name].copy_(resumed[name])

    @torch.no_grad()
    def after_train_iter(self, runner: Any, **_: Any) -> None:
        memory = min(1 + self.window * runner.iter, MAX_MEMORY_STEPS)
        torch._foreach_lerp_(list(self.average.values()), self._live, 1 / memory)

    def before_val(self, runner: Any) -> None:
        if self.average:
            self._trained = [tensor.clone() for tensor in self._live]
            torch._foreach_copy_(self._live, list(self.average.values()))

    def after_val(self, runner: Any) -> None:
        if self.average:
            torch._foreach_copy_(self._live, self._trained)
            del self._trained

    def after_train(self, runner: Any) -> None:
        """Leave the average in the model."""
        torch._foreach_copy_(self._live, list(self.average.values()))
        self.average = {}
