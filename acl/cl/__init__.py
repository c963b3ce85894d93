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
