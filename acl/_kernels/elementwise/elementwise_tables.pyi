from typing import Any

import numpy as np

from acl._kernels.scheduler.parameters import Patcher
from acl._kernels.scheduler.program import Program
from acl._kernels.scheduler.tape import Recipe

class NumbersRecipe(Recipe):
    def __init__(self, first: np.ndarray, patcher: Patcher) -> None: ...

def numbers(values: object, dtype: np.dtype[Any]) -> np.ndarray: ...
def evaluated(program: Program, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray: ...
