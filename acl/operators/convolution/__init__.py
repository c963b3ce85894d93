"""2-D convolution, by whichever method suits its shapes, and the convolutions that are made of it."""

from acl.operators.convolution.line import LineConvolution
from acl.operators.convolution.operator import Convolution, ConvolutionMethod
from acl.operators.convolution.transposed import Deconvolution
from acl.operators.convolution.volume import VolumeConvolution

__all__ = ["Convolution", "ConvolutionMethod", "Deconvolution", "LineConvolution", "VolumeConvolution"]
