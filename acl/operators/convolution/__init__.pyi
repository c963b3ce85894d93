# What the package offers. Each name is imported on first use.
from acl.operators.convolution import winograd as winograd
from acl.operators.convolution.dynamic import DynamicConvolution as DynamicConvolution
from acl.operators.convolution.line import LineConvolution as LineConvolution
from acl.operators.convolution.operator import Convolution as Convolution
from acl.operators.convolution.operator import ConvolutionMethod as ConvolutionMethod
from acl.operators.convolution.transposed import Deconvolution as Deconvolution
from acl.operators.convolution.volume import VolumeConvolution as VolumeConvolution
