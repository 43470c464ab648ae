"""The sea-ice paper's attention fusion, which takes the place of the neck's concatenations.

The excerpt that we had lacks the gates' formulas, so they are CBAM's (Woo et al., ECCV 2018).
"""

from mmyolo.models.plugins.cbam import ChannelAttention, SpatialAttention
from torch import Tensor, nn

from icedet.registry import MODELS


@MODELS.register_module()
class AttentionJoin(nn.Module):
    """Gate the deeper map by channel and the shallower one by position.

    "Deeper" is read as later in the network. The channel gate commutes with nearest upsampling,
    so the neck passes the deeper map before enlarging it.
    """

    def __init__(self, deep_channels: int, reduce_ratio: int = 16, kernel_size: int = 7) -> None:
        super().__init__()
        self.channel_gate = ChannelAttention(deep_channels, min(reduce_ratio, deep_channels))
        self.spatial_gate = SpatialAttention(kernel_size)

    def forward(self, deep: Tensor, shallow: Tensor) -> tuple[Tensor, Tensor]:
        return deep * self.channel_gate(deep), shallow * self.spatial_gate(shallow)
