"""Networks, losses and post-processing. Importing this package registers all of them."""

import icedet.registry  # noqa: F401  (compat must come before the upstream imports)
from icedet.models import backbones, floes, heads, layers, losses, necks, postprocess, preprocessor
from icedet.models.detector import Detector

__all__ = [
    "Detector",
    "backbones",
    "floes",
    "heads",
    "layers",
    "losses",
    "necks",
    "postprocess",
    "preprocessor",
]
