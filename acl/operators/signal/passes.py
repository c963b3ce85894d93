"""Plans a Fourier transform of many lines. See `signal/lines.pxd`.

Lines fill a vector's lanes. A few long lines can't, so each is split into a matrix, whose columns and then rows are
transformed. A length that doesn't split becomes a convolution of one that does, by Bluestein's method.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from types import ModuleType

import numpy as np

from acl.core.records import NamedTuple
from acl.core.sizes import ceil_div, late
from acl.operators.steps import Step
from acl.runtime import cpu
from acl.runtime.kernels import MicroKernel, Plan, Program, Slot, Table, table, workspace

LINES = MicroKernel("fp32_fft", lambda operator: True, "fourier.lines")
_RELAY = MicroKernel("fp32_fft_relay", lambda operator: True, "fourier.relay")

_COMPLEX_BYTES = 8
_CHUNK = 1024  # Elements that a relay copies in one iteration.
_LEAST_FACTOR = 8  # Fewer rows would leave most lanes idle.
_LONGEST_KEPT = 1 << 14  # Tables of greater lengths live only as long as their plans.


class Form(enum.IntEnum):
    """What a source holds."""

    COMPLEX = 0
    REAL = 1
    HERMITIAN = 2  # The first half of a real line's spectrum.


class Side(NamedTuple):
    """A source or a target: its byte strides, the floats of an element, and the elements of a line."""

    outer: int
    line: int
    element: int
    parts: int
    count: int  # type: ignore[assignment]

    def as_struct(self) -> dict[str, int]:
        return {"line": self.line, "element": self.element, "parts": self.parts, "count": self.count}


class Batch(NamedTuple):
    outer: int
    lines: int

    def dense(self, length: int) -> Side:
        line = length * _COMPLEX_BYTES
        return Side(self.lines * line, line, _COMPLEX_BYTES, 2, length)


def lanes() -> int:
    return int(cpu.load_family("fourier").LANES)


def transform_table(length: int, form: Form, is_inverse: bool) -> Table:
    """The kernels' `Transform`."""
    return table(late(_transform, cpu.load_family("fourier"), length, form.value, is_inverse), "uint8")


def buffer_bytes(length: int, form: Form) -> int:
    return late(cpu.load_family("fourier").scratch_bytes, length, form.value)


def _transform(family: ModuleType, length: int, form: int, is_inverse: bool) -> np.ndarray:
    return (_kept_bytes if length <= _LONGEST_KEPT else _bytes)(family.transform, length, form, is_inverse)


def _bytes(function: Callable[..., bytes], *arguments: int) -> np.ndarray:
    return np.frombuffer(function(*arguments), np.uint8)


_kept_bytes = functools.lru_cache(32)(_bytes)


def plan_transform(batch: Batch, length: int, form: Form, is_inverse: bool, source: Side, target: Side) -> Program:
    """From the first operand to the second, which may be the same. An inverse transform divides by the length."""
    scale = 1 / length if is_inverse else 1.0
    if batch.lines >= 8 or length < (512 if batch.lines <= 2 else 1 << 15):
        return Program([(_across(batch, length, form, is_inverse, source, target, scale), [Slot(0), Slot(1), None])])
    doubled = ceil_div(length, 2) if form is Form.HERMITIAN else 0
    if late(cpu.load_family("fourier").lesser_factor, length) < _LEAST_FACTOR:
        return _by_chirp(batch, length, is_inverse, source, target, scale, doubled)
    dense, count = batch.dense(length), batch.outer * batch.lines
    reads, writes = (_is_dense_line(batch, side, length) for side in (source, target))
    whole = _split(count, length, is_inverse, source if reads else dense, target if writes else dense, scale)
    steps: list[Step] = [(whole, [Slot(0) if reads else workspace(), Slot(1) if writes else workspace()])]
    if not reads:
        steps.insert(0, (_relay(batch, source, dense, doubled), [Slot(0), workspace(), None]))
    if not writes:
        steps.append((_relay(batch, dense, target), [workspace(), Slot(1), None]))
    return Program(steps, 0 if reads and writes else count * dense.line)


def _is_dense_line(batch: Batch, side: Side, length: int) -> bool:
    return side.parts == 2 and side.element == _COMPLEX_BYTES and side.count == length and batch.outer == 1


def _across(batch: Batch, length: int, form: Form, is_inverse: bool, source: Side, target: Side, scale: float) -> Plan:
    job = {
        "transform": transform_table(length, form, is_inverse),
        "source": source.as_struct(),
        "target": target.as_struct(),
        "source_outer": source.outer,
        "target_outer": target.outer,
        "lines": batch.lines,
        "scale": scale,
        "conjugates": is_inverse and form is Form.REAL,
    }
    window = batch.outer, ceil_div(batch.lines, lanes())
    nanoseconds = window[0] * window[1] * length * (6 if form is Form.COMPLEX else 3)
    return LINES.plan(job, window=window, nanoseconds=nanoseconds, scratch_bytes=buffer_bytes(length, form))


def _split(count: int, length: int, is_inverse: bool, source: Side, target: Side, scale: float) -> Program:
    """Of `count` dense complex lines. Row `r` and column `c` end up with element `r + rows * c` of the result."""
    family = cpu.load_family("fourier")
    rows = late(family.lesser_factor, length)
    columns = late(divmod, length, rows)[0]
    line, row = length * _COMPLEX_BYTES, columns * _COMPLEX_BYTES
    down = Side(line, _COMPLEX_BYTES, row, 2, rows)
    across = Side(line, row, _COMPLEX_BYTES, 2, columns)
    turned = Side(target.line, _COMPLEX_BYTES, rows * _COMPLEX_BYTES, 2, columns)
    first = _across(Batch(count, columns), rows, Form.COMPLEX, is_inverse, down._replace(outer=source.line), down, 1.0)
    second = _across(Batch(count, rows), columns, Form.COMPLEX, is_inverse, across, turned, scale)
    twiddles = late(_bytes, family.twiddles, rows, columns, is_inverse)
    return Program([(first, [Slot(0), workspace(), twiddles]), (second, [workspace(), Slot(1), None])], count * line)


def _relay(batch: Batch, source: Side, target: Side, doubled: int = 0, scale: float = 1.0) -> Plan:
    job = {
        "source": source.as_struct(),
        "target": target.as_struct(),
        "source_outer": source.outer,
        "target_outer": target.outer,
        "doubled": doubled,
        "chunk": _CHUNK,
        "scale": scale,
    }
    window = *batch, ceil_div(target.count, _CHUNK)
    return _RELAY.plan(job, window=window, nanoseconds=batch.outer * batch.lines * target.count / 2)


def _by_chirp(
    batch: Batch, length: int, is_inverse: bool, source: Side, target: Side, scale: float, doubled: int
) -> Program:
    family = cpu.load_family("fourier")
    padded = late(family.chirp_length, length)
    chirp = late(_bytes, family.chirp, length, is_inverse)
    dense, count, here = batch.dense(padded), batch.outer * batch.lines, workspace()
    steps: list[Step] = [
        (_relay(batch, source, dense, doubled), [Slot(0), here, chirp]),
        (_split(count, padded, False, dense, dense, 1.0), [here, here]),
        (_relay(batch, dense, dense), [here, here, late(_chirp_spectrum, chirp, padded)]),
        (_split(count, padded, True, dense, dense, 1 / padded), [here, here]),
        (_relay(batch, dense, target, scale=scale), [here, Slot(1), chirp]),
    ]
    return Program(steps, count * dense.line)


def _chirp_spectrum(chirp: np.ndarray, padded: int) -> np.ndarray:
    """That of its conjugate, wrapped around."""
    conjugate, wrapped = chirp.view(np.complex64).conj(), np.zeros(padded, np.complex64)
    wrapped[: len(conjugate)], wrapped[padded - len(conjugate) + 1 :] = conjugate, conjugate[:0:-1]
    dense = Batch(1, 1).dense(padded)
    _split(1, padded, False, dense, dense, 1.0).run([wrapped, wrapped])
    return wrapped
