from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.values import Arenas

_Named = Iterable[tuple[str, np.ndarray]]

class DirectRun:
    def __init__(self, executable: Any, inputs: _Named, outputs: _Named, arenas: Arenas, threads: int) -> None: ...
    def run(
        self, inputs: Any, old: Sequence[np.ndarray] = (), new: Sequence[np.ndarray] = ()
    ) -> dict[str, np.ndarray] | None: ...
