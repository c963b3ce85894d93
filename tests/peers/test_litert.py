"""Quantized layers, bit for bit against LiteRT's reference kernels, by the recipe that the manual gives."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import acl
from support import assert_same, random_array
from support.pages import ROOT, examples

X, WEIGHTS, BIAS, OUT = range(4)


def record(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    vars(made).update(fields)
    return made


def invoked(op, options, arrays, quantizations):
    """An interpreter that has run one operator."""
    tensors = [
        record(
            "Tensor",
            name=str(index),
            shape=list(array.shape),
            type=getattr(schema.TensorType, array.dtype.name.upper()),
            buffer={WEIGHTS: 1, BIAS: 2}.get(index, 0),
            quantization=record(
                "QuantizationParameters",
                scale=np.float32(scales).reshape(-1),
                zeroPoint=[offset] * np.size(scales),
            ),
        )
        for index, (array, (scales, offset)) in enumerate(zip(arrays, quantizations, strict=True))
    ]
    kind, code = getattr(schema.BuiltinOptions, type(options).__name__[:-1]), getattr(schema.BuiltinOperator, op)
    node = record("Operator", inputs=[X, WEIGHTS, BIAS], outputs=[OUT], builtinOptions=options, builtinOptionsType=kind)
    model = record(
        "Model",
        version=3,
        operatorCodes=[record("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code)],
        subgraphs=[record("SubGraph", tensors=tensors, inputs=[X], outputs=[OUT], operators=[node])],
        buffers=[record("Buffer"), *(record("Buffer", data=arrays[i].ravel().view("uint8")) for i in (WEIGHTS, BIAS))],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    interpreter = Interpreter(
        model_content=bytes(builder.Output()),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    interpreter.set_tensor(X, arrays[X])
    interpreter.invoke()
    return interpreter


@pytest.fixture(scope="module")
def recipe():
    namespace = {"acl": acl, "np": np}
    (source,) = [each for each in examples(ROOT / "docs/matrix.md") if "def count_differences" in each]
    exec(source, namespace)
    return namespace


def random_layer(op, options, shapes, kind, scales=(0.0313, 0.00411, 0.071)):
    dtype, centre = ("uint8", 128) if kind == "uint8" else ("int8", 0)
    x, weights, out = (random_array(seed, shape, dtype) for seed, shape in enumerate(shapes))
    x_scale, weight_scale, out_scale = np.float32(scales)
    if kind == "per channel":
        weight_scale = weight_scale * np.linspace(0.5, 1, len(weights), dtype="float32")
    bias = random_array(3, len(weights), "int8").astype("int32") * 9
    quantizations = [(x_scale, centre + 3), (weight_scale, centre - 8 * (kind == "uint8")), (x_scale * weight_scale, 0)]
    return invoked(op, options, [x, weights, bias, out], [*quantizations, (out_scale, centre - 5)])


@pytest.mark.usefixtures("tier")
@pytest.mark.parametrize("kind", ["int8", "per channel", "uint8"])
@pytest.mark.parametrize("activation", [None, "relu6"])
class TestLayers:
    def fused(self, activation):
        return getattr(schema.ActivationFunctionType, (activation or "none").upper())

    def test_fully_connected(self, recipe, kind, activation):
        options = record("FullyConnectedOptions", fusedActivationFunction=self.fused(activation))
        interpreter = random_layer("FULLY_CONNECTED", options, [(500, 21), (70, 21), (500, 70)], kind)
        for rounding in ("single", "double"):
            count = recipe["count_differences"](
                interpreter, range(4), acl.fully_connected, activation=activation, rounding=rounding
            )
            assert (count == 0) == (rounding == "single")

    @pytest.mark.parametrize("stride", [1, 2])
    def test_convolution(self, recipe, kind, activation, stride):
        options = record(
            "Conv2DOptions", strideW=stride, strideH=stride, fusedActivationFunction=self.fused(activation)
        )
        shapes = [(1, 44, 40, 5), (70, 3, 3, 5), (1, 44 // stride, 40 // stride, 70)]
        interpreter = random_layer("CONV_2D", options, shapes, kind)
        for rounding in ("single", "double"):
            count = recipe["count_differences"](
                interpreter,
                range(4),
                acl.conv2d,
                stride=stride,
                padding="same",
                activation=activation,
                rounding=rounding,
            )
            assert (count == 0) == (rounding == "double")


def test_ties_of_a_fully_connected_layer(recipe):
    shapes, options = [(500, 21), (70, 21), (500, 70)], record("FullyConnectedOptions")
    interpreter = random_layer("FULLY_CONNECTED", options, shapes, "int8", (2**-5, 2**-8, 2**-4))
    assert recipe["count_differences"](interpreter, range(4), acl.fully_connected, rounding="single") > 0
    x, weights, bias, want = (recipe["read_tensor"](interpreter, index) for index in range(4))
    sums, core = acl.Tensor(), acl.GEMMLowpMatrixMultiplyCore()
    core.configure(x, acl.Tensor(weights.numpy().T, weights.quantization), bias.numpy(), sums)
    core.run()
    assert_same(acl.requantize(sums, 2**-9 * (1 + 2**-30), want.quantization.offset, "int8", rounding="single"), want)
