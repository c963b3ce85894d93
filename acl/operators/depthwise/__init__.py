"""Convolutions in which each filter reads one channel."""

from acl.operators.depthwise.operator import DepthwiseConvolution

__all__ = ["DepthwiseConvolution"]
