import numpy as np

from acl.core.sliding import Slide

def plane_divisors(
    across: Slide, rows: int, excludes_padding: bool, is_float: bool, vector_bytes: int, repeats: int
) -> np.ndarray: ...
