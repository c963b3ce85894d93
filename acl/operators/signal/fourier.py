"""Fourier transforms. Their tensors are float32, with a last axis of one (real) or two (complex)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import minimum
from acl.core.strides import StridedAxis, merged_axes
from acl.core.tensor import Shape, Strides, TensorInfo
from acl.operators.base import Operator, require_tensor
from acl.operators.signal.passes import LINES, Batch, Form, Side, plan_transform
from acl.runtime.kernels import Program, Slot, workspace

LONGEST = 1 << 28  # Bluestein's tables then still index by int32.


class Fourier(Operator):
    """ONNX's DFT. `axis` counts the last one too. `x` is cut or padded with zeros to the length `n`.

    A `onesided` transform gives the first `n // 2 + 1` elements; its inverse takes those, and gives `n` real ones.
    `keeps_real` drops the imaginary part of any other result.
    """

    kernels = (LINES,)

    def __init__(
        self,
        x: TensorInfo,
        *,
        n: object = None,
        axis: object = -2,
        inverse: object = False,
        onesided: object = False,
        keeps_real: object = False,
    ) -> None:
        _require_parts(x, 1)
        self._axis = int(arguments.axis("axis", axis, x.ndim))
        if self._axis == x.ndim - 1:
            raise Error(f"axis must not be the last, which holds real and imaginary parts, got {axis} for {x}")
        self._is_inverse, onesided = arguments.flag("inverse", inverse), arguments.flag("onesided", onesided)
        extent, self._form = x.shape[self._axis], Form.REAL if x.shape[-1] == 1 else Form.COMPLEX
        if self._is_inverse and onesided:
            if self._form is Form.REAL:
                raise Error(f"x must be complex for a one-sided inverse, got {x}")
            self._form, keeps_real = Form.HERMITIAN, True
        if n is None:
            n = 2 * (extent - 1) if self._form is Form.HERMITIAN else extent
            if not 1 <= n <= LONGEST:
                raise Error(f"the transform's length must be from 1 to {LONGEST}, got {n} from {extent} elements of x")
        self._length = arguments.integer("n", n, 1, LONGEST)
        half = self._length // 2 + 1
        self._read = minimum(extent, half if self._form is Form.HERMITIAN else self._length)
        shape = [*x.shape[:-1], 1 if keeps_real else 2]
        shape[self._axis] = half if onesided and not self._is_inverse else self._length
        self.inputs, self.outputs = (x,), (TensorInfo(shape, "float32"),)

    def _batch_axes(self, source: Strides, target: Strides) -> list[StridedAxis]:
        axes = zip(self.inputs[0].shape[:-1], zip(source, target, strict=True), strict=False)
        return merged_axes([each for index, each in enumerate(axes) if index != self._axis])

    def accepts(self, index: int, strides: Strides) -> bool:
        """Lines may overlap, as frames do, if either they or their elements lie side by side."""
        if index > 0 or (self._form is not Form.REAL and strides[-1] != 4):
            return False
        axes, element = self._batch_axes(strides, self.outputs[0].strides), 4 * self.inputs[0].shape[-1]
        return len(axes) <= 2 and element in (strides[self._axis], *(each.strides[0] for each in axes[-1:]))

    def plan(self, strides: Sequence[Strides]) -> Program:
        outer, lines = [StridedAxis(1, (0, 0)), StridedAxis(1, (0, 0)), *self._batch_axes(*strides)][-2:]
        if lines.extent < 8 and lines.extent < outer.extent:
            outer, lines = lines, outer
        x, result = self.inputs[0], self.outputs[0]
        source, target = (
            Side(outer.strides[index], lines.strides[index], strides[index][self._axis], int(info.shape[-1]), count)
            for index, (info, count) in enumerate([(x, self._read), (result, result.shape[self._axis])])
        )
        batch = Batch(outer.extent, lines.extent)
        return plan_transform(batch, self._length, self._form, self._is_inverse, source, target)


class LineFourier(Fourier):
    """`axis` is NumPy's for the complex array. If `shape`, which is the result's, ends in 1, it gets the real part."""

    def __init__(self, x: TensorInfo, *, axis: object = -1, shape: Shape | None = None, **options: object) -> None:
        _require_parts(x, 1)
        axis = arguments.axis("axis", axis, x.ndim - 1)
        super().__init__(x, axis=axis, keeps_real=_is_real(shape), **options)


class PlaneFourier(Operator):
    """Along the two axes before the parts. `shape` is as `LineFourier`'s."""

    kernels = (LINES,)

    def __init__(self, x: TensorInfo, *, inverse: object = False, shape: Shape | None = None) -> None:
        _require_parts(x, 2)
        self._rows = Fourier(x, axis=-2, inverse=inverse)
        self._columns = Fourier(self._rows.outputs[0], axis=-3, inverse=inverse, keeps_real=_is_real(shape))
        self.inputs, self.outputs = (x,), self._columns.outputs

    def accepts(self, index: int, strides: Strides) -> bool:
        return self._rows.accepts(index, strides)

    def plan(self, strides: Sequence[Strides]) -> Program:
        between = self._rows.outputs[0]
        is_apart = self.outputs[0].shape[-1] == 1
        place = workspace() if is_apart else Slot(1)
        rows, columns = (
            self._rows.plan([strides[0], between.strides]),
            self._columns.plan([between.strides, strides[1]]),
        )
        return Program([(rows, [Slot(0), place]), (columns, [place, Slot(1)])], between.nbytes if is_apart else 0)


def _require_parts(x: TensorInfo, axes: int) -> None:
    if require_tensor("x", x).dtype != np.float32 or x.ndim == 0 or x.shape[-1] not in (1, 2):
        raise Error(f"x must be complex64, or float32 with a last axis of 1 (real) or 2 (complex), got {x}")
    if x.ndim <= axes:
        raise Error(f"x must have at least {axes} {'axes' if axes > 1 else 'axis'} to transform, got {x.shape[:-1]}")


def _is_real(shape: Shape | None) -> bool:
    return shape is not None and shape[-1:] == (1,)
