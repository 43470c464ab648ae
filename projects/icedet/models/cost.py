"""Parameters and FLOPs, counted as the YOLO papers count them."""

import copy
import math
from typing import Any, NamedTuple

import torch
import torchvision  # noqa: F401  Registers the operator that is counted below.
from mmdet.structures import DetDataSample
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


class Cost(NamedTuple):
    parameters: int
    gflops: float


def _deformable_flops(x: Any, weight: Any, *args: Any, out_shape: Any, **kwargs: Any) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def count_cost(model: nn.Module, img_size: int) -> Cost:
    """Count any detector's parameters, and its GFLOPs on one square image.

    As in thop, FLOPs are twice the multiply-adds of convolutions and linear layers, with
    BatchNorm unfused at four multiply-adds an element. Products of two activations, as in
    attention, are left out. Branches that only serve training are left out too, and icedet's
    layers count in their published form, so pass a model that has not been switched to deployment.
    """
    model = copy.deepcopy(model).eval().requires_grad_(True)
    for module in list(model.modules()):
        rewritten = type(module).__module__.startswith("icedet.models.layers")
        if hasattr(module, "switch_to_deploy") and not rewritten:
            module.switch_to_deploy()  # type: ignore[operator]
    norm_sizes: list[int] = []
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.register_forward_hook(lambda _, inputs, out: norm_sizes.append(out.numel()))

    names = ("img_shape", "ori_shape", "pad_shape", "batch_input_shape")
    shapes = dict.fromkeys(names, (img_size, img_size))
    sample = DetDataSample(metainfo=dict(shapes, scale_factor=(1.0, 1.0)))
    image = next(model.parameters()).new_zeros(1, 3, img_size, img_size)
    formulas = {
        torch.ops.torchvision.deform_conv2d: _deformable_flops,
        **dict.fromkeys((torch.ops.aten.bmm, torch.ops.aten.baddbmm), lambda *_, **__: 0),
    }
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    # With gradients on and plain attention, no fused kernel hides its linear layers.
    with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), counter:
        model(image, [sample], mode="tensor")
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return Cost(parameters, (counter.get_total_flops() + 8 * sum(norm_sizes)) / 1e9)
