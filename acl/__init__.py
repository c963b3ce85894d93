"""SIMD operators for NumPy: saturating and quantized arithmetic, images, GEMM, convolution and whole models.

The public names are those that `__init__.pyi` lists. Each is imported on first use.
"""

import acl.core.importing
from acl.core.exports import lazy_exports
from acl.core.startup import setting_up

with setting_up():
    from acl.runtime import cpu, threads  # They read ACL_ISA and ACL_NUM_THREADS, so a bad one fails the import.

__getattr__, __dir__ = lazy_exports(__name__, unstarred=["ckw", "cl", "graph", "onnxruntime", "__version__"])

del acl, cpu, lazy_exports, setting_up, threads
