"""2-D convolution, by whichever method suits its shapes."""

from acl.operators.convolution.operator import Convolution, ConvolutionMethod

__all__ = ["Convolution", "ConvolutionMethod"]
