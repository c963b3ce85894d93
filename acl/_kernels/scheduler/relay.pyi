from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

_Prepared: TypeAlias = tuple[Variant, Any, float]

def is_followed(value: np.ndarray) -> bool: ...

class Eager:
    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[int],
        constants: Sequence[Any],
        kept: Sequence[int],
        blame: Callable[[Exception], None],
        row: Any,
    ) -> None: ...

class Variant:
    segment: Any
    eager: Eager | None
    rest: Relay | None
    def __init__(self, kind: Hashable, segment: Any, eager: Eager | None, rest: Relay | None) -> None: ...

class Relay:
    def __init__(self, pinned: Sequence[int], arenas: Any) -> None: ...
    def run(self, values: list[Any], labels: Any, profile: Any = None) -> list[Any]: ...
    def prepare(self, values: list[Any], labels: Any) -> _Prepared: ...
    def trace(self, values: list[Any], labels: Any, kind: Hashable, sizes: bytes) -> _Prepared: ...
    def add(self, variant: Variant, most: int) -> None: ...
    def bind(self, kind: Hashable, sizes: bytes) -> _Prepared | None: ...

class Body:
    subgraph: Any
    def __init__(self, subgraph: Any, relay: Relay, captured: tuple[Any, ...]) -> None: ...
    def __call__(self, *inputs: Any) -> list[Any]: ...
