"""A template must give what its function gives on plain values, or else refuse to bind."""

import functools
import math
import operator
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl
from acl.core import sizes
from acl.core.sizes import Trace, late
from acl.runtime.binding import Binder

OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.truediv),
    *(operator.lt, operator.le, operator.eq, operator.ne, operator.ge, min, max),
    *(sizes.minimum, sizes.maximum, sizes.less, sizes.equal, sizes.ceil_div),
    lambda a, b: abs(a) - b,
    lambda a, b: a if b else -a,
    lambda a, b: sizes.choose(sizes.less(a, b), a + 1, b),
    lambda a, b: int(a) + b,
    lambda a, b: round(a) + math.ceil(b),
    lambda a, b: math.floor(a / 4) + math.trunc(b / -2),
    lambda a, b: a & -b,
    lambda a, b: sizes.minimum(a, 2**65) if b < 2**70 + 1 else b,
    lambda a, b: len({a, b}),
    lambda a, b: (a * b) // b,
    lambda a, b: np.add(a, 1).item() + b,
    lambda a, b: late(lambda x, y: (x - y, x > y), a, b)[0],
]
INTEGERS = st.integers(-3, 6) | st.sampled_from([64, 2**31, -(2**62), 2**63 - 1])
FLOATS = st.sampled_from([0.0, -0.5, 1.0, 2.5, -1.5, 2.0**70, 1e300, math.inf])
INPUTS = st.tuples(INTEGERS, INTEGERS, INTEGERS, FLOATS)
STEPS = st.lists(st.tuples(st.sampled_from(OPERATIONS), st.integers(0, 99), st.integers(0, 99)), max_size=8)


def computed(steps, inputs):
    values = [*inputs, 2, 1]
    for operation, a, b in steps:
        values.append(operation(values[a % len(values)], values[b % len(values)]))
    return values


def traced(function, *hints):
    trace = Trace()
    return trace.template(function(*map(trace.input, hints)))


def same(got, want):
    return len(got) == len(want) and all(a == b or (a != a and b != b) for a, b in zip(got, want, strict=True))


@settings(max_examples=15 * settings.default.max_examples)
@given(STEPS, INPUTS, st.lists(INPUTS, max_size=8))
def test_a_binding_equals_plain_arithmetic(steps, hints, others):
    try:
        want = computed(steps, hints)
    except (ArithmeticError, ValueError, TypeError, AttributeError):
        return
    template = traced(lambda *inputs: computed(steps, inputs), *hints)
    assert same(template.bind(*hints), want)
    for inputs in others:
        if (got := template.bind(*inputs)) is not None:
            assert same(got, computed(steps, inputs))


def test_arithmetic_binds_and_a_comparison_guards():
    template = traced(lambda n, m: (n * m + 1, sizes.minimum(n, m), "long" if n > 10 else "short"), 3, 4)
    assert template.bind(9, 2) == (19, 2, "short")
    assert template.bind(11, 2) is None
    assert template.bind(3, 2**62) is None


def test_sums_and_products_have_a_normal_form():
    trace = Trace()
    batch, past, length = map(trace.input, (2, 5, 3))
    total = past + length
    assert type((batch * total * 384) // (total * batch)) is int
    assert sizes.identity((length + past) * 2) == sizes.identity(total + total)
    assert type((4 * total + 3) % 4) is int
    mask_length = trace.input(8)
    assert sizes.identity(mask_length) != sizes.identity(total)
    assert mask_length == total
    assert sizes.identity(mask_length) == sizes.identity(total)
    template = trace.template(mask_length)
    assert template.bind(1, 7, 2, 9) == 9
    assert template.bind(1, 7, 2, 8) is None


@pytest.mark.parametrize(
    "use", [int, float, hash, str, range, np.zeros, np.asarray, math.sqrt, pickle.dumps, lambda n: [0] * n, "{}".format]
)
def test_a_plain_use_settles(use):
    template = traced(lambda n: (use(n), n)[1], 3)
    assert template.bind(3) == 3
    assert template.bind(4) is None


def test_a_size_is_no_subclass_of_int():
    size = Trace().input(3)
    assert isinstance(size, int) and not issubclass(type(size), int)


def test_a_late_call_runs_only_for_new_arguments():
    calls = []

    def ramp(count):
        calls.append(count)
        return np.arange(count)

    template = traced(lambda n, m: {"table": late(ramp, n), "check": functools.partial(max, m)}, 2, 7)
    assert template.bind(2, 8)["check"](0) == 8
    assert template.bind(3, 8)["table"].tolist() == [0, 1, 2]
    assert calls == [2, 3]


def test_reading_a_late_table_settles_its_sources():
    template = traced(lambda n, m: int(late(np.arange, n)[-1]) + m, 3, 1)
    assert template.bind(3, 5) == 7
    assert template.bind(4, 5) is None


def test_reading_an_array_input_settles_its_elements():
    template = traced(lambda x, n: np.asarray(x).sum().item() + n, np.ones(2), 1)
    assert template.bind(np.ones(2), 3) == 5
    assert template.bind(np.zeros(2), 3) is None


def test_a_value_is_of_no_use_after_its_trace():
    trace = Trace()
    size = trace.input(3)
    trace.template(None)
    with pytest.raises(RuntimeError, match="ended"):
        size + 1


def test_a_binder_traces_only_what_varies():
    binder = Binder(lambda info, options: (info.nbytes * options["gain"], list(range(options["taps"]))))
    for rows in range(2, 50):
        got = binder.bind(acl.TensorInfo((rows, 3), "float32"), {"gain": rows / 2, "taps": 3})
        assert got == (rows * rows * 6, [0, 1, 2])
    assert binder.builds == 2


def test_a_binder_keeps_its_guards_from_its_callers_trace():
    binder = Binder(lambda n: n * (2 if n < 10 else 3))
    template = traced(lambda n: binder.bind(n) + 1, 4)
    assert [template.bind(n) for n in (5, 20, 6, 30)] == [11, 61, 13, 91]
    assert binder.builds == 2


def test_a_binder_stops_tracing_what_it_never_reuses():
    traces = []
    binder = Binder(lambda n: (traces.append(sizes.is_traced(n)), int(n))[1])
    assert [binder.bind(n) for n in range(1000)] == list(range(1000))
    assert sum(traces) < 150
