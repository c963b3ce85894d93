from typing import Any

import numpy as np

from acl._kernels.scheduler.program import Program
from acl._kernels.scheduler.tape import Recipe

class FloatsRecipe(Recipe):
    def __init__(self, first: np.ndarray, places: list[int]) -> None: ...

def numbers(values: object, dtype: np.dtype[Any]) -> np.ndarray: ...
def evaluated(program: Program, shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray: ...
