"""Dynamic feature fusion (Yang et al., D-Net, 2024), the unit of HCDFI-YOLOv8's C2f_DFF.

The paper gives neither the width between the two channel-gate convolutions nor an activation
there. Width c without activation keeps D-Net's weight count, and makes the pair one linear map.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class DFFBottleneck(nn.Module):
    """Fuse a bottleneck's input x and output f(x) through a channel gate and a spatial gate.

    With ``z = [x, f(x)]`` it returns ``reduce(z * channel_gate(mean z)) * spatial_gate(x, f(x))``.
    """

    def __init__(self, bottleneck: nn.Module) -> None:
        super().__init__()
        self.conv1, self.conv2 = bottleneck.children()
        channels: int = self.conv2.out_channels  # type: ignore[assignment]
        self.squeeze = nn.Conv2d(2 * channels, channels, 1, bias=False)
        self.expand = nn.Conv2d(channels, 2 * channels, 1, bias=False)
        self.reduce = nn.Conv2d(2 * channels, channels, 1, bias=False)
        self.spatial_input = nn.Conv2d(channels, 1, 1)
        self.spatial_output = nn.Conv2d(channels, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        both = torch.cat([x, self.conv2(self.conv1(x))], 1)
        channel_gate = self.expand(self.squeeze(both.mean((2, 3), keepdim=True))).sigmoid()
        first, second = self.spatial_input, self.spatial_output
        weight = torch.cat([first.weight, second.weight], 1)
        spatial_gate = F.conv2d(both, weight, first.bias + second.bias).sigmoid()  # type: ignore[operator]
        return self.reduce(both * channel_gate) * spatial_gate
