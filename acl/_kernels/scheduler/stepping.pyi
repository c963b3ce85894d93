from collections.abc import Sequence
from typing import Any

import numpy as np

from acl._kernels.scheduler.tape import Template
from acl._kernels.scheduler.values import Arenas, Cache

class Stepper:
    def __init__(
        self,
        template: Template,
        binding: Any,
        specs: Sequence[Any],
        values: list[Any],
        outputs: Sequence[str],
        arenas: Arenas,
    ) -> None: ...
    def state(self) -> dict[str, Cache]: ...
    def run(self, inputs: object) -> dict[str, np.ndarray] | None: ...
