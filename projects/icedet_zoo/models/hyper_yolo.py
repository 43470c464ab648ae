"""Hyper-YOLO-T (Feng et al., "Hyper-YOLO: When Visual Object Detection Meets Hypergraph
Computation", TPAMI 2025).

The hypergraph relates every pair of stride-16 cells, so its time and memory grow with the square
of the image's area.
"""

from collections.abc import Sequence

import torch
from mmyolo.models.layers import CSPLayerWithTwoConv, SPPFBottleneck
from torch import Tensor, nn
from torch.nn import functional as F

from icedet_zoo.models.blocks import Network, StagedBackbone, bottleneck, conv
from icedet_zoo.registry import MODELS


class MixedAggregation(nn.Module):
    """MANet: a 1x1 bypass, a depthwise-separable path and a C2f chain, side by side."""

    def __init__(self, channels: int, num_blocks: int) -> None:
        super().__init__()
        half = channels // 2
        self.mix_in = conv(channels, channels)
        self.bypass = conv(channels, half)
        self.separable = nn.Sequential(
            conv(channels, channels),
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
            conv(channels, channels),
            conv(channels, half),
        )
        self.blocks = nn.ModuleList(bottleneck(half) for _ in range(num_blocks))
        self.mix_out = conv((4 + num_blocks) * half, channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.mix_in(x)
        paths = [self.bypass(x), self.separable(x), *x.chunk(2, 1)]
        for block in self.blocks:
            paths.append(block(paths[-1]))
        return self.mix_out(torch.cat(paths, 1))


class HypergraphConv(nn.Module):
    """X + Dv^-1 H De^-1 H^T X Theta, then BatchNorm and SiLU.

    Each cell spans a hyperedge of the cells within ``radius`` of it in feature space. That makes
    H symmetric, so one row-normalised matrix takes vertices to edges and edges back to vertices.
    """

    def __init__(self, channels: int, radius: float) -> None:
        super().__init__()
        self.radius = radius
        self.theta = nn.Linear(channels, channels)
        self.norm = nn.BatchNorm2d(channels, eps=0.001, momentum=0.03)

    def forward(self, x: Tensor) -> Tensor:
        vertices = x.flatten(2).transpose(1, 2)
        points = vertices.detach().float()
        # Spelt out, as ONNX would expand torch.cdist to cells x cells x channels.
        lengths = points.square().sum(2, keepdim=True)
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            squares = lengths + lengths.transpose(1, 2) - 2 * points @ points.transpose(1, 2)
        incidence = (squares < self.radius**2).float()
        mean = (incidence / incidence.sum(2, keepdim=True).clamp(min=1)).to(x.dtype)
        messages = mean @ (mean @ self.theta(vertices))
        return F.silu(self.norm(x + messages.transpose(1, 2).reshape(x.shape)))


@MODELS.register_module()
class HyperYOLOBackbone(StagedBackbone):
    """Returns all five stages, as the neck collects from each."""

    def __init__(self) -> None:
        stages = [
            [conv(3, 16, 3, 2)],
            [conv(16, 32, 3, 2), CSPLayerWithTwoConv(32, 32)],
            [conv(32, 64, 3, 2), MixedAggregation(64, num_blocks=2)],
            [conv(64, 128, 3, 2), MixedAggregation(128, num_blocks=2)],
            [conv(128, 256, 3, 2), CSPLayerWithTwoConv(256, 256), SPPFBottleneck(256, 256)],
        ]
        super().__init__(stages, num_outs=5)


@MODELS.register_module()
class HyperC2Net(Network):
    """Collects at stride 16, computes on the hypergraph, scatters, then works bottom-up."""

    def __init__(self, radius: float = 6.0) -> None:
        super().__init__()
        self.compute = nn.Sequential(
            conv(496, 128), HypergraphConv(128, radius), MixedAggregation(128, num_blocks=1)
        )
        self.to_p3 = CSPLayerWithTwoConv(192, 64, add_identity=False)
        self.to_p4 = CSPLayerWithTwoConv(256, 128, add_identity=False)
        self.to_p5 = conv(384, 256)
        self.down_p3, self.down_n4 = conv(64, 64, 3, 2), conv(128, 128, 3, 2)
        self.to_n4 = CSPLayerWithTwoConv(192, 128, add_identity=False)
        self.to_n5 = conv(384, 256)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        b3, b4, b5 = inputs[2:]
        finer = [F.avg_pool2d(x, side) for x, side in zip(inputs, (8, 4, 2), strict=False)]
        semantics = self.compute(torch.cat([*finer, b4, F.interpolate(b5, scale_factor=2.0)], 1))
        p3 = self.to_p3(torch.cat([F.interpolate(semantics, scale_factor=2.0), b3], 1))
        p4 = self.to_p4(torch.cat([semantics, b4], 1))
        p5 = self.to_p5(torch.cat([F.avg_pool2d(semantics, 2), b5], 1))
        n4 = self.to_n4(torch.cat([self.down_p3(p3), p4], 1))
        return p3, n4, self.to_n5(torch.cat([self.down_n4(n4), p5], 1))
