"""The operators on an OpenCL device, with kernels that acl.ckw writes. See docs/opencl.md."""

import acl
from acl.cl._calls import fuse as fuse
from acl.cl._calls import on_device as _call
from acl.cl._calls import release_memory as release_memory
from acl.cl._device import DeviceMemoryError as DeviceMemoryError
from acl.cl._device import default_queue as default_queue
from acl.cl._device import set_default_queue as set_default_queue
from acl.cl._functions import class_on_device as _class
from acl.cl._launch import launch as launch
from acl.cl._tensor import Tensor as Tensor

ArithmeticAddition, add = _class(acl.ArithmeticAddition), _call(acl.add)
ArithmeticSubtraction, subtract = _class(acl.ArithmeticSubtraction), _call(acl.subtract)
PixelWiseMultiplication, multiply = _class(acl.PixelWiseMultiplication), _call(acl.multiply)
ElementwiseDivision, divide = _class(acl.ElementwiseDivision), _call(acl.divide)
ElementwiseMin, minimum = _class(acl.ElementwiseMin), _call(acl.minimum)
ElementwiseMax, maximum = _class(acl.ElementwiseMax), _call(acl.maximum)
AbsoluteDifference, absdiff = _class(acl.AbsoluteDifference), _call(acl.absdiff)
ElementwiseSquaredDiff, squared_difference = _class(acl.ElementwiseSquaredDiff), _call(acl.squared_difference)
ActivationLayer, activation = _class(acl.ActivationLayer), _call(acl.activation)

Cast, DepthConvertLayer, cast = _class(acl.Cast), _class(acl.DepthConvertLayer), _call(acl.cast)
QuantizationLayer, quantize = _class(acl.QuantizationLayer), _call(acl.quantize)
DequantizationLayer, dequantize = _class(acl.DequantizationLayer), _call(acl.dequantize)

PoolingLayer, Pooling3dLayer = _class(acl.PoolingLayer), _class(acl.Pooling3dLayer)
max_pool2d, max_pool3d, global_max_pool2d = map(_call, (acl.max_pool2d, acl.max_pool3d, acl.global_max_pool2d))
avg_pool2d, avg_pool3d, global_avg_pool2d = map(_call, (acl.avg_pool2d, acl.avg_pool3d, acl.global_avg_pool2d))
l2_pool2d, l2_pool3d, global_l2_pool2d = map(_call, (acl.l2_pool2d, acl.l2_pool3d, acl.global_l2_pool2d))
SoftmaxLayer, softmax = _class(acl.SoftmaxLayer), _call(acl.softmax)
LogSoftmaxLayer, log_softmax = _class(acl.LogSoftmaxLayer), _call(acl.log_softmax)

MatMul, matmul = _class(acl.MatMul), _call(acl.matmul)
GEMM, gemm = _class(acl.GEMM), _call(acl.gemm)
GEMMLowpMatrixMultiplyCore = _class(acl.GEMMLowpMatrixMultiplyCore)
FullyConnectedLayer, fully_connected = _class(acl.FullyConnectedLayer), _call(acl.fully_connected)
ConvolutionLayer, conv2d = _class(acl.ConvolutionLayer), _call(acl.conv2d)
DepthwiseConvolutionLayer = _class(acl.DepthwiseConvolutionLayer)
depthwise_convolution = _call(acl.depthwise_convolution)

__all__ = [name for name in dir() if not name.startswith("_") and name != "acl"]
