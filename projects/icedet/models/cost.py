"""Parameters and FLOPs, counted as the YOLO papers count them."""

import math
from typing import Any, NamedTuple

import torch
from mmdet.structures import DetDataSample
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


class Cost(NamedTuple):
    parameters: int
    gflops: float


def _deformable_flops(x: Any, weight: Any, *args: Any, out_shape: Any, **kwargs: Any) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def count_cost(model: nn.Module, img_size: int) -> Cost:
    """Count any detector's parameters, and its GFLOPs on one square image.

    FLOPs are twice the multiply-adds of convolutions and matrix products, with BatchNorm unfused
    at four multiply-adds an element, as in thop. The count is taken in evaluation mode, where
    icedet's layers run as published, so pass a model that has not been switched to deployment.
    """
    norm_elements = 0

    def count_norm(module: nn.Module, inputs: Any, output: Tensor) -> None:
        nonlocal norm_elements
        norm_elements += output.numel()

    modes = {module: module.training for module in model.modules()}
    norms = [module for module in modes if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    hooks = [norm.register_forward_hook(count_norm) for norm in norms]
    shapes = dict.fromkeys(
        ("img_shape", "ori_shape", "pad_shape", "batch_input_shape"), (img_size, img_size)
    )
    sample = DetDataSample(metainfo=dict(shapes, scale_factor=(1.0, 1.0)))
    image = next(model.parameters()).new_zeros(1, 3, img_size, img_size)
    extra = {torch.ops.torchvision.deform_conv2d: _deformable_flops}
    counter = FlopCounterMode(display=False, custom_mapping=extra)
    try:
        # With gradients on and plain attention, no fused kernel hides its products.
        with torch.enable_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            model.eval()(image, [sample], mode="tensor")
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    parameters = sum(parameter.numel() for parameter in model.parameters())
    return Cost(parameters, (counter.get_total_flops() + 8 * norm_elements) / 1e9)
