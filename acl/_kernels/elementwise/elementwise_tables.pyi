from typing import Any

import numpy as np

from acl._kernels.scheduler.program import Program

def numbers(values: float | tuple[float, ...], dtype: np.dtype[Any]) -> np.ndarray: ...
def evaluated(program: Program, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray: ...
