"""Muon (Jordan et al., 2024): momentum whose update of each weight matrix is made orthogonal.

torch's own Muon takes only two-dimensional weights and needs a second optimiser for the rest.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from icedet.registry import OPTIMIZERS


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by five steps of the quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Muon for weights with several rows, each filter being a row, and AdamW for all else.

    Both use the same rate and decay. ``betas[0]`` is also Muon's Nesterov momentum.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.02,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        hidden = []
        for group in self.param_groups:
            rate, momentum = float(group["lr"]), group["betas"][0]
            for weight in group["params"]:
                if weight.grad is None or weight.ndim < 2 or len(weight) == 1:
                    continue
                state = self.state[weight]
                if not state:  # AdamW expects a step count in every state that it loads.
                    state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
                average = state["exp_avg"].lerp_(weight.grad, 1 - momentum)
                update = orthogonalise(weight.grad.lerp(average, momentum).flatten(1))
                weight.mul_(1 - rate * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=rate)
                hidden.append((weight, weight.grad))
                weight.grad = None
        super().step()
        for weight, gradient in hidden:
            weight.grad = gradient
