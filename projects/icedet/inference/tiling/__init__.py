"""Images too large for one pass of the network.

``windows`` lays out the tiles, ``boxes`` and ``maps`` merge what the two kinds of model give,
``wide`` completes the largest floes of maps, and ``detect`` chooses the path.
"""

from icedet.inference.tiling.detect import SEEN_WHOLE_PX, detect_large, detect_rows, is_large
from icedet.inference.tiling.windows import Tiling

__all__ = ["SEEN_WHOLE_PX", "Tiling", "detect_large", "detect_rows", "is_large"]
