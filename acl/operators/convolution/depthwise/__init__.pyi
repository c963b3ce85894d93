# What the package offers. Each name is imported on first use.
from acl.operators.convolution.depthwise import pairs as pairs
from acl.operators.convolution.depthwise import words as words
from acl.operators.convolution.depthwise.operator import DepthwiseConvolution as DepthwiseConvolution
