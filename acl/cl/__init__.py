"""The operators on an OpenCL device, with kernels that acl.ckw writes. See docs/opencl.md."""

import acl
from acl.cl._calls import fuse, on_device, release_memory
from acl.cl._device import DeviceMemoryError, default_queue, set_default_queue
from acl.cl._functions import Function
from acl.cl._launch import launch
from acl.cl._tensor import Tensor

add = on_device(acl.add)
subtract = on_device(acl.subtract)
max_pool2d = on_device(acl.max_pool2d)
avg_pool2d = on_device(acl.avg_pool2d)
l2_pool2d = on_device(acl.l2_pool2d)
global_max_pool2d = on_device(acl.global_max_pool2d)
global_avg_pool2d = on_device(acl.global_avg_pool2d)
global_l2_pool2d = on_device(acl.global_l2_pool2d)
max_pool3d = on_device(acl.max_pool3d)
avg_pool3d = on_device(acl.avg_pool3d)
softmax = on_device(acl.softmax)
log_softmax = on_device(acl.log_softmax)
