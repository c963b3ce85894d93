"""Convolutions in which each filter reads one channel."""

from acl.operators.convolution.depthwise.operator import DepthwiseConvolution

__all__ = ["DepthwiseConvolution"]
