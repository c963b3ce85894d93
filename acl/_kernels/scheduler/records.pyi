from typing import Any, TypeVar

import numpy as np

from acl.core.quantization import QuantizationInfo

_Record = TypeVar("_Record")

def new(kind: type[_Record], /, *values: object, **named: object) -> _Record: ...
def as_dict(record: Any) -> dict[str, Any]: ...
def replaced(record: _Record, /, **changes: object) -> _Record: ...

class TensorFields:
    _array: np.ndarray | None
    _quantization: QuantizationInfo | None
