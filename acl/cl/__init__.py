"""The operators on an OpenCL device, with kernels that acl.ckw writes. See docs/opencl.md."""

import acl
from acl.cl._calls import fuse as fuse
from acl.cl._calls import on_device as _call
from acl.cl._calls import release_memory as release_memory
from acl.cl._device import DeviceMemoryError as DeviceMemoryError
from acl.cl._device import default_queue as default_queue
from acl.cl._device import set_default_queue as set_default_queue
from acl.cl._functions import Function as _Function
from acl.cl._launch import launch as launch
from acl.cl._tensor import Tensor as Tensor

add = _call(acl.add)
subtract = _call(acl.subtract)
multiply = _call(acl.multiply)
divide = _call(acl.divide)
minimum = _call(acl.minimum)
maximum = _call(acl.maximum)
absdiff = _call(acl.absdiff)
squared_difference = _call(acl.squared_difference)
activation = _call(acl.activation)
cast = _call(acl.cast)
quantize = _call(acl.quantize)
dequantize = _call(acl.dequantize)
max_pool2d = _call(acl.max_pool2d)
max_pool3d = _call(acl.max_pool3d)
global_max_pool2d = _call(acl.global_max_pool2d)
avg_pool2d = _call(acl.avg_pool2d)
avg_pool3d = _call(acl.avg_pool3d)
global_avg_pool2d = _call(acl.global_avg_pool2d)
l2_pool2d = _call(acl.l2_pool2d)
l2_pool3d = _call(acl.l2_pool3d)
global_l2_pool2d = _call(acl.global_l2_pool2d)
softmax = _call(acl.softmax)
log_softmax = _call(acl.log_softmax)
matmul = _call(acl.matmul)
gemm = _call(acl.gemm)
fully_connected = _call(acl.fully_connected)
conv2d = _call(acl.conv2d)
depthwise_convolution = _call(acl.depthwise_convolution)
equal = _call(acl.equal)
not_equal = _call(acl.not_equal)
greater = _call(acl.greater)
greater_equal = _call(acl.greater_equal)
less = _call(acl.less)
less_equal = _call(acl.less_equal)
logical_and = _call(acl.logical_and)
logical_or = _call(acl.logical_or)
logical_xor = _call(acl.logical_xor)
logical_not = _call(acl.logical_not)
bitwise_and = _call(acl.bitwise_and)
bitwise_or = _call(acl.bitwise_or)
bitwise_xor = _call(acl.bitwise_xor)
bitwise_not = _call(acl.bitwise_not)
where = _call(acl.where)
prelu = _call(acl.prelu)
power = _call(acl.power)
negative = _call(acl.negative)
floor = _call(acl.floor)
exp = _call(acl.exp)
log = _call(acl.log)
sin = _call(acl.sin)
rsqrt = _call(acl.rsqrt)
layer_norm = _call(acl.layer_norm)
rms_norm = _call(acl.rms_norm)
l2_normalize = _call(acl.l2_normalize)
reduce = _call(acl.reduce)
resize = _call(acl.resize)
attention = _call(acl.attention)
conv_transpose2d = _call(acl.conv_transpose2d)
abs = _call(acl.abs)
round = _call(acl.round)
add_mul_add = _call(acl.add_mul_add)
threshold = _call(acl.threshold)
table_lookup = _call(acl.table_lookup)
accumulate = _call(acl.accumulate)
accumulate_weighted = _call(acl.accumulate_weighted)
accumulate_squared = _call(acl.accumulate_squared)
copy = _call(acl.copy)
reshape = _call(acl.reshape)
flatten = _call(acl.flatten)
permute = _call(acl.permute)
transpose = _call(acl.transpose)
flip = _call(acl.flip)
tile = _call(acl.tile)
slice = _call(acl.slice)
strided_slice = _call(acl.strided_slice)
concatenate = _call(acl.concatenate)
stack = _call(acl.stack)
split = _call(acl.split)
unstack = _call(acl.unstack)
channel_combine = _call(acl.channel_combine)
channel_extract = _call(acl.channel_extract)
pad = _call(acl.pad)
fill_border = _call(acl.fill_border)
channel_shuffle = _call(acl.channel_shuffle)
space_to_depth = _call(acl.space_to_depth)
depth_to_space = _call(acl.depth_to_space)
space_to_batch = _call(acl.space_to_batch)
batch_to_space = _call(acl.batch_to_space)
gather = _call(acl.gather)
take = _call(acl.take)
convert_color = _call(acl.convert_color)
preprocess = _call(acl.preprocess)


class ArithmeticAddition(_Function, acl.ArithmeticAddition): ...


class ArithmeticSubtraction(_Function, acl.ArithmeticSubtraction): ...


class PixelWiseMultiplication(_Function, acl.PixelWiseMultiplication): ...


class ElementwiseDivision(_Function, acl.ElementwiseDivision): ...


class ElementwiseMin(_Function, acl.ElementwiseMin): ...


class ElementwiseMax(_Function, acl.ElementwiseMax): ...


class AbsoluteDifference(_Function, acl.AbsoluteDifference): ...


class ElementwiseSquaredDiff(_Function, acl.ElementwiseSquaredDiff): ...


class ActivationLayer(_Function, acl.ActivationLayer): ...


class Cast(_Function, acl.Cast): ...


class DepthConvertLayer(_Function, acl.DepthConvertLayer): ...


class QuantizationLayer(_Function, acl.QuantizationLayer): ...


class DequantizationLayer(_Function, acl.DequantizationLayer): ...


class PoolingLayer(_Function, acl.PoolingLayer): ...


class Pooling3dLayer(_Function, acl.Pooling3dLayer): ...


class SoftmaxLayer(_Function, acl.SoftmaxLayer): ...


class LogSoftmaxLayer(_Function, acl.LogSoftmaxLayer): ...


class MatMul(_Function, acl.MatMul): ...


class GEMM(_Function, acl.GEMM): ...


class GEMMLowpMatrixMultiplyCore(_Function, acl.GEMMLowpMatrixMultiplyCore): ...


class FullyConnectedLayer(_Function, acl.FullyConnectedLayer): ...


class ConvolutionLayer(_Function, acl.ConvolutionLayer): ...


class DepthwiseConvolutionLayer(_Function, acl.DepthwiseConvolutionLayer): ...


__all__ = [name for name in dir() if not name.startswith("_") and name != "acl"]
