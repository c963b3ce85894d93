import math

import numpy as np
import pytest

import acl
from acl.functions._call import call
from acl.operators.elementwise import unary_operator
from support import (
    CODES,
    FLOATS,
    INTEGERS,
    assert_same,
    check_call,
    check_function,
    check_refused,
    exact_codes,
    quantized,
    random_array,
    random_tensor,
    real,
)
from support.arithmetic import assert_near, fitted, floats_of_every_size, integers_of_every_size

Q = acl.QuantizationInfo
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)


def gated(x, gate):
    return np.where(gate == 0, 0, x * gate)


def logistic(x):
    return 1 / (1 + np.exp(-x))


# Each function in float64, and its stated error in float32: ulps, or an absolute error.
FUNCTIONS = {
    "abs": (np.abs, 0, 0),
    "negative": (np.negative, 0, 0),
    "round": (np.rint, 0, 0),
    "floor": (np.floor, 0, 0),
    "ceil": (np.ceil, 0, 0),
    "trunc": (np.trunc, 0, 0),
    "exp": (np.exp, 2, 0),
    "log": (np.log, 2, 0),
    "sin": (np.sin, 0, 3e-7),
    "cos": (np.cos, 0, 3e-7),
    "erf": (erf, 0, 5e-7),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2, 0),
    "gelu_tanh": (lambda x: gated(x, logistic(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))), 4, 1e-6),
}
# With a = 1.5 and b = -0.25.
ACTIVATIONS = {
    "logistic": logistic,
    "tanh": lambda x: 1.5 * np.tanh(-0.25 * x),
    "relu": lambda x: np.maximum(x, 0),
    "bounded_relu": lambda x: x.clip(0, 1.5),
    "lu_bounded_relu": lambda x: x.clip(-0.25, 1.5),
    "leaky_relu": lambda x: np.where(x > 0, x, 1.5 * x),
    "soft_relu": lambda x: np.logaddexp(x, 0),
    "elu": lambda x: np.where(x < 0, 1.5 * np.expm1(x), x),
    "abs": np.abs,
    "square": np.square,
    "sqrt": np.sqrt,
    "linear": lambda x: 1.5 * x - 0.25,
    "identity": lambda x: x,
    "hard_swish": lambda x: gated(x, (x + 3).clip(0, 6) / 6),
    "swish": lambda x: gated(x, logistic(1.5 * x)),
    "gelu": lambda x: gated(x, erfc(-x / math.sqrt(2)) / 2),
}
CLASSES = {
    "abs": acl.AbsLayer,
    "negative": acl.NegLayer,
    "round": acl.RoundLayer,
    "floor": acl.Floor,
    "exp": acl.ExpLayer,
    "log": acl.LogLayer,
    "sin": acl.SinLayer,
    "rsqrt": acl.RsqrtLayer,
}


def arguments(dtype):
    wide = np.linspace(-110, 110, 4001 if dtype == "float32" else 301)
    return np.concatenate(
        [floats_of_every_size(0, len(wide) * 2, dtype), wide.astype(dtype), (wide * 300).astype(dtype)]
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_error_of_each_function(name):
    exact, ulps, absolute = FUNCTIONS[name]
    for dtype in FLOATS:
        x = arguments(dtype)
        tolerance = {"float16": (1, absolute), "float32": (ulps, absolute), "float64": (4, 1e-14)}[dtype]
        assert_near(call(name, unary_operator(name), (x,), None), exact(real(x)), *tolerance)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_error_of_each_activation(name):
    for dtype in FLOATS:
        x = arguments(dtype)
        tolerance = {"float16": (1, 1e-6), "float32": (4, 1e-6), "float64": (4, 1e-14)}[dtype]
        assert_near(acl.activation(x, name, 1.5, -0.25), ACTIVATIONS[name](real(x)), *tolerance)


@pytest.mark.parametrize(
    ("name", "exact", "ulps"),
    [
        ("logistic", logistic, 4),
        ("soft_relu", ACTIVATIONS["soft_relu"], 4),
        ("elu", lambda x: np.where(x < 0, np.expm1(x), x), 2),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_results_keep_their_precision(name, exact, ulps, dtype):
    x = np.concatenate([np.linspace(-87, 20, 20_001), -np.geomspace(1e-30, 1, 999)]).astype(dtype)
    assert_near(acl.activation(x, name), exact(real(x)), ulps)


@pytest.mark.parametrize(("name", "exact"), [("exp", np.exp), ("log", np.log)])
def test_float64_over_its_whole_range(name, exact):
    x = np.concatenate([np.linspace(-750, 712, 9001), np.geomspace(5e-324, 1e308, 9001), np.linspace(0.5, 2, 999)])
    assert_near(getattr(acl, name)(x), exact(x), 4)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_float64_angles_keep_their_precision_near_every_zero(name):
    zeros = np.unique(np.geomspace(1, 1e8, 3001).round()) * (np.pi / 2)
    x = np.concatenate([zeros, -zeros, np.linspace(-7, 7, 2001), np.geomspace(1e-300, 1e300, 999)])
    assert_near(call(name, unary_operator(name), (x,), None), np.vectorize(getattr(math, name))(x), 4)


def test_float64_gelu_keeps_its_precision_far_into_the_tail():
    x = np.linspace(-37, 9, 4001)
    ratio = acl.activation(x, "gelu") / ACTIVATIONS["gelu"](x)
    assert (abs(ratio - 1) <= (8 + 2 * x * x) * 2.0**-53).all()  # The reference rounds x / sqrt(2).


def test_tanh_and_erf_stay_within_one_and_near_in_ratio():
    x = np.geomspace(1e-30, 12, 40_001).astype("float32")
    for got, exact in [(acl.activation(x, "tanh"), np.tanh), (call("erf", unary_operator("erf"), (x,), None), erf)]:
        assert got.max() == 1 and abs(got / exact(real(x)) - 1).max() <= 5e-7


def test_gelu_all_along_its_curve():
    x = np.linspace(-7, 7, 28_001).astype("float32")
    assert_near(acl.activation(x, "gelu"), ACTIVATIONS["gelu"](real(x)), 1, 1e-6)
    assert_same(acl.activation(np.float32([0, -50, 50]), "gelu"), np.float32([0, 0, 50]))


def test_parameters_default_to_the_usual_function():
    x = np.linspace(-9, 9, 99, dtype="float32")
    for name, exact in {
        "tanh": np.tanh,
        "Sigmoid": logistic,
        "silu": lambda x: x * logistic(x),
        "relu6": lambda x: x.clip(0, 6),
        "leaky_relu": lambda x: np.maximum(x, x / 100),
    }.items():
        assert_near(acl.activation(x, name), exact(real(x)), 4, 1e-6)


def assert_nearest_code(got, exact):
    assert abs(got.numpy() - exact_codes(np.where(np.isnan(exact), 0, exact), got)).max() <= 0.5 + 1e-6


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_quantized_activations(name):
    for dtype, scale in [("uint8", 0.05), ("int8", 0.07), ("int16", 3e-4)]:
        codes = np.arange(256).astype(dtype) if dtype != "int16" else random_array(0, 500, dtype)
        x = quantized(codes, scale, 100)
        for quantization in (x.quantization, Q(scale / 3, 7)):
            got = acl.activation(x, name, 1.5, -0.25, quantization=quantization)
            assert_nearest_code(got, ACTIVATIONS[name](real(x)))


@pytest.mark.parametrize(
    ("dtype", "for_logistic", "for_tanh"),
    [
        ("uint8", Q(1 / 256, 0), Q(1 / 128, 128)),
        ("int8", Q(1 / 256, -128), Q(1 / 128, 0)),
        ("int16", Q(1 / 32768, 0), Q(1 / 32768, 0)),
        ("uint16", Q(1 / 65536, 0), Q(1 / 32768, 32768)),
    ],
)
def test_default_quantizations(dtype, for_logistic, for_tanh):
    x = random_tensor(0, 70, dtype)
    for name, want in [("logistic", for_logistic), ("tanh", for_tanh), ("relu", x.quantization)]:
        assert acl.activation(x, name).quantization == want


@pytest.mark.parametrize("name", CLASSES)
def test_calls_and_classes(name):
    x = random_tensor(0, (3, 50, 3), CODES[len(name) % 2])
    assert_nearest_code(check_call(getattr(acl, name), x), FUNCTIONS[name][0](real(x)))
    x, function, out = random_array(0, (30, 701), "float32"), CLASSES[name](), acl.Tensor()
    function.configure(x, out)
    check_function(function, [x], [out])
    assert_near(out.numpy(), FUNCTIONS[name][0](real(x)), *FUNCTIONS[name][1:])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_saturate(dtype):
    x = integers_of_every_size(0, 99, dtype)
    exact = x.astype(object)
    for got, want in [
        (acl.abs(x), abs(exact)),
        (acl.negative(x), -exact),
        (acl.round(x), exact),
        (acl.activation(x, "square"), exact**2),
        (acl.activation(x, "relu6"), exact.clip(0, 6)),
    ]:
        assert_same(got, fitted(want, dtype))


def test_activation_of_views_and_in_place():
    x = random_array(0, (7, 300, 3), "float16")
    want, function = check_call(acl.activation, x, name="gelu"), acl.ActivationLayer()
    function.configure(x, None, acl.ActivationLayerInfo("gelu"))
    function.run()
    assert_same(x, want)


@pytest.mark.parametrize(
    ("function", "arguments", "match"),
    [
        (acl.exp, (np.int32([1]),), "exp: x must hold floats, got int32; cast it to float32"),
        (acl.abs, (np.array([True]),), "x must hold numbers"),
        (acl.activation, (np.uint8([1]), "gelu"), "for gelu, x must hold floats"),
        (acl.activation, (np.float32([1]), "nope"), "name must be one of"),
        (acl.activation, (np.float32([1]), None), "name must be one of"),
        (acl.activation, (np.float32([1]), "elu", np.nan), "finite"),
        (acl.activation, (np.float32([1]), acl.ActivationLayerInfo("elu"), 2), "a and b must be None"),
        (acl.activation, (quantized([1, 2], [1.0, 2.0], 0, "int8"), "relu"), "one scale"),
    ],
)
def test_bad_arguments(function, arguments, match):
    check_refused(function, *arguments, match=match)
