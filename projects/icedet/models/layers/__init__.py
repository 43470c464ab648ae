"""Blocks from which backbones, necks and heads are assembled."""

from icedet.models.layers.attention_join import AttentionJoin
from icedet.models.layers.csp import conv_block
from icedet.models.layers.dff import DFFBottleneck
from icedet.models.layers.fasff import FASFF
from icedet.models.layers.hetconv import HetBottleneck, HetConv

__all__ = ["FASFF", "AttentionJoin", "DFFBottleneck", "HetBottleneck", "HetConv", "conv_block"]
