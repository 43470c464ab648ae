"""Cheaper, equal forms of convolution and SiLU for training in float32 on a CPU.

They keep torch's parameters. On a GPU, under autocast and in evaluation, torch's kernels run.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from icedet.models.layers.winograd import TILE, WinogradConv


def _applies(x: Tensor) -> bool:
    return (
        x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()
    )


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    """Return ``F.conv2d(x, weight, padding=1)``, by Winograd's method where that is faster."""
    if _applies(x) and min(weight.shape[:2]) >= 32 and x.shape[1] == weight.shape[1]:
        batch_size, _, height, width = x.shape
        tiled_area = (height + -height % TILE) * (width + -width % TILE)
        # Transforming the kernel pays only over enough tiles, and ones that are mostly full.
        if batch_size * height * width >= 512 and tiled_area <= 1.5 * height * width:
            return WinogradConv.apply(x, weight)
    return F.conv2d(x, weight, padding=1)


class Conv3x3(nn.Conv2d):
    """A plain 3x3 convolution of stride 1 that trains through :func:`conv3x3`."""

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.bias is None:
            return conv3x3(x, self.weight)
        return super().forward(x)

    def switch_to_deploy(self) -> None:
        """Become torch's own class again, for tools that fold or quantise only that."""
        self.__class__ = nn.Conv2d  # type: ignore[assignment]


class SiLU(nn.SiLU):
    """In place only without a gradient, as torch would copy the input for the backward pass."""

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, inplace=not x.requires_grad)


def use_cheaper_forms(model: nn.Module) -> None:
    """Turn the model's layers into these subclasses, wherever one fits."""
    plain = (3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros"
    for m in model.modules():
        if type(m) is nn.Conv2d:
            if (m.kernel_size, m.stride, m.padding, m.dilation, m.groups, m.padding_mode) == plain:
                m.__class__ = Conv3x3
        elif type(m) is nn.SiLU and m.inplace:
            m.__class__ = SiLU
