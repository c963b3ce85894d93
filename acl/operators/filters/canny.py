"""Canny's edge detector. See `filters/canny.pxd`."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

from acl.core import arguments
from acl.core.errors import Error
from acl.core.sizes import ceil_div, minimum, settle
from acl.core.tensor import Strides, TensorInfo
from acl.operators.filters.frame import ImageOperator, whole_lines
from acl.operators.filters.gradient import SobelGradient
from acl.operators.steps import Step
from acl.runtime.kernels import MicroKernel, Program, Slot, workspace

_WORD_BITS = 64
_CONNECT = MicroKernel("u8_canny_hysteresis", lambda canny: True, "image_analysis.connect")
_PAINT = MicroKernel("u8_canny_paint", lambda canny: True, "image_analysis.paint")


class _Norm(enum.Enum):
    L1 = L1NORM = 1
    L2 = L2NORM = 2


class Canny(ImageOperator):
    def __init__(
        self,
        x: TensorInfo,
        *,
        lower: object,
        upper: object,
        size: object = 3,
        norm: object = "l1",
        border: object = "replicate",
        border_value: object = 0,
        layout: object = "NHWC",
    ) -> None:
        self._read_image(x, layout)
        if self.channels >= _WORD_BITS:
            raise Error(f"x must have fewer than {_WORD_BITS} channels unless they come first, got {x}")
        side = settle(arguments.integer("size", size))
        if side not in (3, 5, 7):
            raise arguments.refusal("size", size, "3, 5 or 7")
        self._read_window((side, side), border, border_value)
        self._gradient = SobelGradient(x, size=side, border=border, border_value=border_value, layout=layout)
        self._is_squared = _read_norm(norm) is _Norm.L2
        self._thresholds = arguments.real("lower", lower), arguments.real("upper", upper)
        if not 0 <= self._thresholds[0] <= self._thresholds[1]:
            raise Error(f"the thresholds must be 0 <= lower <= upper, got lower {lower} and upper {upper}")

    def _plan_steps(self, strides: Sequence[Strides]) -> Program:
        item_bytes, planes = self._gradient.outputs[0].dtype.itemsize, self.batch * self.planes
        words = ceil_div(self.width * self.channels, _WORD_BITS)
        row = words * _WORD_BITS * item_bytes
        gradient_strides = self.axes.shape((self.planes * self.height * row, row, 0, self.height * row))
        gradient_bytes = planes * self.height * row
        map_bytes = whole_lines(planes * (self.height + 3) * (words + 1) * 8)
        dx, dy = workspace(0), workspace(gradient_bytes)
        weak, strong, waiting = (workspace(2 * gradient_bytes + index * map_bytes) for index in range(3))
        lower, upper = (self._comparable(threshold / (16 if item_bytes == 4 else 1)) for threshold in self._thresholds)
        job = {
            "frame": self.frame([gradient_strides, gradient_strides, strides[1]]),
            "planes": self.planes,
            "words": words,
            "is_wide": item_bytes == 4,
            "is_squared": self._is_squared,
            "lower": lower,
            "upper": upper,
        }
        window, elements = (self.batch, self.planes, self.height), self.x.size
        magnitudes = 4 * 4 * (words + 1) * _WORD_BITS
        steps: list[Step] = [
            (self._gradient.plan([strides[0], gradient_strides, gradient_strides]), [Slot(0), dx, dy]),
            (
                self.kernel.plan(job, window=window, nanoseconds=elements, scratch_bytes=magnitudes),
                [dx, dy, weak, strong],
            ),
            (_CONNECT.plan(job, window=window[:2], nanoseconds=elements / 2), [weak, strong, waiting]),
            (_PAINT.plan(job, window=window, nanoseconds=elements / 10), [strong, None, Slot(1)]),
        ]
        return Program(steps, 2 * gradient_bytes + 3 * map_bytes)

    def _comparable(self, threshold: float) -> int:
        """No magnitude reaches 2^15."""
        threshold = minimum(threshold, 2.0**15)
        return math.floor(threshold * threshold if self._is_squared else threshold)

    kernels = (MicroKernel("u8_canny", lambda canny: True, "image_analysis.thin", _plan_steps),)


def _read_norm(norm: object) -> _Norm:
    """ACL gives it as 1 or 2."""
    if isinstance(norm, (str, enum.Enum)):
        return arguments.member("norm", norm if isinstance(norm, str) else norm.name, _Norm)
    return _Norm(settle(arguments.integer("norm", norm, 1, 2)))
