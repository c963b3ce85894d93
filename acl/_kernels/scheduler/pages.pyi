import numpy as np

class Pages:
    def take(self, size: int) -> np.ndarray: ...
