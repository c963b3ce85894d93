"""TFLite's operators, one small file each, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import acl
from support import tflite_files as write
from support.tflite_files import Tensor, constant, f32, i32, operator

RNG = np.random.default_rng(0)
SAME, VALID = 0, 1


def normal(*shape):
    return RNG.standard_normal(shape, "float32")


class Given:
    """An input of the model, where a plain array is a constant."""

    def __init__(self, array, *quantization):
        self.array = np.asarray(array)
        self.tensor = Tensor(self.array.shape, self.array.dtype, *quantization)


def x(*shape):
    return Given(normal(*shape))


def codes(dtype, *shape, scale=0.03):
    limits = np.iinfo(dtype)
    offset = {"uint8": 120, "int8": -8, "int16": 0}[dtype]
    return Given(
        RNG.integers(limits.min, limits.max, shape, dtype, True), scale * 255 / (limits.max - limits.min), offset
    )


def compare(data, feeds, steps=0, kernels=OpResolverType.BUILTIN_REF):
    """Runs both on each feed in turn. Codes may differ by `steps`."""
    peer = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    peer.allocate_tensors()
    model = acl.load(data)
    session = model.session()
    for arrays in feeds:
        for detail, array in zip(peer.get_input_details(), arrays, strict=True):
            peer.set_tensor(detail["index"], array)
        peer.invoke()
        results = session.run({spec.name: array for spec, array in zip(model.inputs, arrays, strict=True)})
        for detail, got in zip(peer.get_output_details(), results.values(), strict=True):
            want = peer.get_tensor(detail["index"])
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            tolerances = (1e-4, 1e-4) if got.dtype.kind == "f" else (0, steps)
            np.testing.assert_allclose(got.astype(float), want.astype(float), *tolerances)
    return model


def check(name, inputs, outputs="float32", options=None, **tolerance):
    """`outputs` are tensors, or their types with spaces between."""
    given = [each for each in inputs if isinstance(each, Given)]
    outputs = [Tensor((), type) for type in outputs.split()] if isinstance(outputs, str) else outputs
    step = operator(name, [getattr(each, "tensor", each) for each in inputs], outputs, **options or {})
    data = write.model(([step], [each.tensor for each in given], outputs))
    return compare(data, [[each.array for each in given]], **tolerance)


def window(padding, height=1, width=1, **others):
    return {"padding": padding, "stride_h": height, "stride_w": width, **others}


def pool(padding, **others):
    return window(padding, 2, 1, **others) | {"height": 3, "width": 2}


def flags(*shape):
    return Given(normal(*shape) > 0)


IMAGE, POSITIVE = x(2, 7, 6, 4), Given(np.abs(normal(3, 5)) + 0.1)
WHOLE = [Given(i32([7, -7, 7, -7, 6, 0])), Given(i32([2, 2, -2, -2, -3, 5]))]
CUBE, LIMITS = x(4, 5, 6), [i32([1, -1, 2]), i32([3, 0, 3]), i32([1, -2, 1])]
UNARY = """ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG_SOFTMAX LOGISTIC NEG RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ROUND
    SIGN SIN SQUARE TANH ZEROS_LIKE L2_NORMALIZATION GELU"""
BINARY = "ADD SUB MUL DIV MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD PRELU"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
CASES = [
    *((name, [Given(4 * normal(3, 5))]) for name in UNARY.split()),
    *((name, [POSITIVE]) for name in ("LOG", "SQRT", "RSQRT")),
    *((name, [IMAGE, x(6, 1)]) for name in BINARY.split()),
    *((name, [Given(i32([[1], [2]])), i32([1, 2, 3])], "bool") for name in COMPARISONS.split()),
    *((name, WHOLE, "int32") for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR")),
    *((name, [flags(9), flags(9)], "bool") for name in ("LOGICAL_AND", "LOGICAL_OR")),
    ("LOGICAL_NOT", [flags(9)], "bool"),
    ("ADD", WHOLE, "int32", {"activation": 1}),
    ("SUB", [x(9), x(9)], "float32", {"activation": 2}),
    ("POW", [POSITIVE, x(5)]),
    ("ATAN2", [x(9), x(9)]),
    ("ADD_N", [x(3), x(3), x(3)]),
    ("GELU", [x(9)], "float32", {"approximate": True}),
    ("LEAKY_RELU", [x(9)], "float32", {"alpha": 0.3}),
    ("SOFTMAX", [IMAGE], "float32", {"beta": 0.7}),
    ("CAST", [Given(9 * normal(9))], "int32"),
    ("SELECT", [flags(3), x(3, 3), x(3, 3)]),
    ("SELECT_V2", [flags(3), x(3, 3), x(3, 1)]),
    ("WHERE", [flags(3, 4)], "int64"),
    ("CUMSUM", [CUBE, i32(1)], "float32", {"exclusive": True, "reverse": True}),
    *((name, [CUBE, i32([0, -1, 0])]) for name in ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")),
    *((name, [flags(9, 2), i32([1])], "bool", {"keep_dims": True}) for name in ("REDUCE_ANY", "REDUCE_ALL")),
    *((name, [CUBE, i32([1])], "int32", {"slots": {0: np.int8(2)}}) for name in ("ARG_MAX", "ARG_MIN")),
    ("TOPK_V2", [CUBE, i32(2)], "float32 int32"),
    ("CONV_2D", [IMAGE, normal(5, 3, 2, 4), normal(5)], "float32", window(SAME, 2, 1, activation=3)),
    ("CONV_2D", [IMAGE, normal(6, 2, 2, 2), normal(6)], "float32", window(VALID, dilation_h=3, dilation_w=2)),
    ("DEPTHWISE_CONV_2D", [IMAGE, normal(1, 3, 3, 8), normal(8)], "float32", window(SAME, 1, 2, slots={3: i32(2)})),
    ("CONV_3D", [x(1, 4, 5, 6, 2), normal(2, 3, 1, 2, 3), normal(3)], "float32", window(SAME, 2, stride_d=1)),
    ("TRANSPOSE_CONV", [i32([2, 13, 18, 3]), normal(3, 3, 4, 4), IMAGE, normal(3)], "float32", window(SAME, 2, 3)),
    ("TRANSPOSE_CONV", [i32([2, 16, 7, 3]), normal(3, 3, 2, 4), IMAGE], "float32", window(VALID, 2, activation=1)),
    ("FULLY_CONNECTED", [IMAGE, normal(5, 24), normal(5)], "float32", {"activation": 1}),
    ("FULLY_CONNECTED", [IMAGE, x(5, 4), None], "float32", {"keep_num_dims": True}),
    ("BATCH_MATMUL", [x(2, 1, 5, 3), x(4, 2, 5)], "float32", {"adj_x": True, "adj_y": True}),
    *((f"{kind}_POOL_2D", [IMAGE], "float32", pool(pad)) for kind in ("MAX", "AVERAGE", "L2") for pad in (SAME, VALID)),
    *(
        (f"RESIZE_{kind}", [IMAGE, i32(size)], "float32", options)
        for kind in ("BILINEAR", "NEAREST_NEIGHBOR")
        for size in ([13, 11], [4, 6])
        for options in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ),
    ("EMBEDDING_LOOKUP", [Given(i32([2, 0])), normal(3, 4)]),
    ("SHAPE", [CUBE], "int32", {"slots": {0: np.int8(2)}}),
    ("RANK", [CUBE], "int32"),
    ("RANGE", [Given(i32(9)), i32(2), i32(-3)], "int32"),
    ("FILL", [i32([2, 3]), x()]),
    ("BROADCAST_TO", [x(3, 1), i32([2, 3, 4])]),
    ("BROADCAST_ARGS", [Given(i32([3, 1])), i32([2, 1, 4])], "int32"),
    ("RESHAPE", [CUBE, i32([-1, 3])]),
    ("RESHAPE", [CUBE], "float32", {"new_shape": [2, -1]}),
    ("EXPAND_DIMS", [CUBE, i32(-1)]),
    *(("SQUEEZE", [x(1, 3, 1)], "float32", {"axes": axes}) for axes in ([], [-1])),
    ("TRANSPOSE", [CUBE, i32([2, 0, 1])]),
    ("TILE", [CUBE, i32([2, 1, 3])]),
    ("CONCATENATION", [x(2, 3), x(2, 1)], "float32", {"axis": -1}),
    ("PACK", [x(2, 3), x(2, 3)], "float32", {"axis": -1, "slots": {0: i32(2)}}),
    ("UNPACK", [x(3, 2)], "float32 float32", {"axis": -1, "slots": {0: i32(2)}}),
    ("SPLIT", [i32(2), CUBE], "float32 float32", {"slots": {0: i32(2)}}),
    ("SPLIT_V", [CUBE, i32([-1, 2]), i32(1)], "float32 float32", {"slots": {0: i32(2)}}),
    ("SLICE", [CUBE, i32([1, 0, 2]), i32([2, -1, 3])]),
    *(
        ("STRIDED_SLICE", [CUBE, *LIMITS], "float32", masks)
        for masks in (
            {"begin_mask": 1, "end_mask": 2, "shrink_axis_mask": 4},
            {"ellipsis_mask": 2},
            {"ellipsis_mask": 1, "new_axis_mask": 2},
            {"new_axis_mask": 4},
        )
    ),
    ("STRIDED_SLICE", [CUBE, i32([1, 2, 0]), i32([2, 2, 3]), i32([1, 1, 2])], "float32", {"offset": True}),
    ("PAD", [x(2, 3), i32([[1, 0], [2, 3]])]),
    ("PADV2", [x(2, 3), i32([[1, 0], [2, 3]]), f32([7])]),
    *(("MIRROR_PAD", [x(3, 4), i32([[1, 0], [2, 3]])], "float32", {"mode": mode}) for mode in (0, 1)),
    ("REVERSE_V2", [CUBE, i32([1])]),
    ("REVERSE_SEQUENCE", [CUBE, i32([1, 5, 2, 3])], "float32", {"sequence_axis": 1, "batch_axis": 0}),
    ("GATHER", [CUBE, Given(i32([[4, 0]]))], "float32", {"axis": 1}),
    ("GATHER", [CUBE, Given(RNG.integers(6, size=(4, 2, 3), dtype="int32"))], "float32", {"axis": 2, "batch_dims": 1}),
    ("GATHER_ND", [CUBE, Given(i32([[3, 1], [0, 4]]))]),
    ("SCATTER_ND", [Given(i32([[2], [0], [2]])), x(3, 2), i32([4, 2])]),
    ("DYNAMIC_UPDATE_SLICE", [CUBE, x(2, 5, 3), Given(i32([1, 0, 5]))]),
    ("ONE_HOT", [Given(i32([[0, -1], [2, 5]])), i32(3), f32(4), f32(-1)], "float32", {"axis": 1}),
    ("DEPTH_TO_SPACE", [x(2, 3, 2, 12)], "float32", {"block_size": 2}),
    ("SPACE_TO_DEPTH", [x(2, 4, 6, 3)], "float32", {"block_size": 2}),
    ("SPACE_TO_BATCH_ND", [IMAGE, i32([2, 3]), i32([[1, 0], [2, 1]])]),
    ("BATCH_TO_SPACE_ND", [x(12, 3, 2, 2), i32([2, 3]), i32([[1, 0], [2, 1]])]),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_operator(case):
    check(*case)


def test_local_response_normalization():
    """The reference kernel's window lacks its last channel, unlike the default kernel's and TensorFlow's."""
    options = {"radius": 1, "bias": 2, "alpha": 0.3, "beta": 0.7}
    check("LOCAL_RESPONSE_NORMALIZATION", [IMAGE], "float32", options, kernels=OpResolverType.BUILTIN)


def like(given):
    return Tensor((), given.tensor.type, slots=given.tensor.slots)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
class TestCodes:
    @pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"])
    def test_a_layer(self, dtype, name):
        image, is_per_channel = codes(dtype, 1, 6, 5, 8), dtype != "uint8" and name != "FULLY_CONNECTED"
        shape = {"DEPTHWISE_CONV_2D": (1, 3, 3, 8), "FULLY_CONNECTED": (8, 40)}.get(name, (8, 3, 3, 8))
        values = RNG.integers(-127, 128, shape) + 128 * (dtype == "uint8")
        scales = np.linspace(1e-3, 2e-3, 8 if is_per_channel else 1, dtype="float32")
        weights = constant(
            values.astype(dtype.replace("16", "8")), scales, 128 * (dtype == "uint8"), 3 * (shape[0] == 1)
        )
        steps = scales * image.tensor.slots[4][2]
        bias = constant((normal(8) / steps).astype("int64" if dtype == "int16" else "int32"), steps)
        inputs = [i32([1, 6, 5, 8]), weights, image, bias] if name == "TRANSPOSE_CONV" else [image, weights, bias]
        options = {"activation": 1} if name == "FULLY_CONNECTED" else window(SAME, activation=1)
        model = check(name, inputs, [like(image)], options, steps=2 if dtype == "int16" else 1)
        if dtype != "int16":
            assert len(model.profile(image.array)) == 1

    @pytest.mark.parametrize(
        ("name", "others", "options"),
        [
            ("ADD", None, {"activation": 1}),
            ("SUB", None, {}),
            ("MUL", None, {}),
            ("MAXIMUM", None, {}),
            ("CONCATENATION", None, {"axis": 3}),
            ("MEAN", [i32([1, 2])], {}),
            ("PAD", [i32([[0, 0], [1, 2], [0, 1], [0, 0]])], {}),
            ("RESIZE_BILINEAR", [i32([12, 10])], {"half_pixel_centers": True}),
            ("AVERAGE_POOL_2D", [], pool(SAME)),
            ("MAX_POOL_2D", [], pool(SAME, activation=1)),
            ("LEAKY_RELU", [], {"alpha": 0.25}),
            ("RELU6", [], {}),
        ],
    )
    def test_an_operator(self, dtype, name, others, options):
        image = codes(dtype, 1, 6, 5, 8)
        others = [codes(dtype, 1, 6, 5, 8)] if others is None else others
        check(name, [image, *others], [like(image)], options, steps=1)

    def test_conversions(self, dtype):
        given = codes(dtype, 99)
        check("DEQUANTIZE", [given])
        check("QUANTIZE", [x(99)], [like(given)])
        check("QUANTIZE", [given], [Tensor((), "int8", 0.07, 3)], steps=1)


@pytest.mark.parametrize(("name", "options"), [("LOGISTIC", {}), ("SOFTMAX", {"beta": 1})])
def test_probabilities_as_codes(name, options):
    check(name, [codes("int8", 4, 9)], [Tensor((), "int8", 1 / 256, -128)], options, steps=1)


@pytest.mark.parametrize("lengths", [(1, 16), (4, 8)])
def test_a_spectrum(lengths):
    signal, spectrum, flat = x(3, 2, 12), Tensor((), "complex64"), Tensor((), "complex64")
    outputs = [Tensor(), Tensor(), Tensor()]
    steps = [
        operator("RFFT2D", [signal.tensor, i32(lengths)], [spectrum]),
        operator("RESHAPE", [spectrum, i32([3, -1])], [flat]),
    ]
    steps += [operator(name, [flat], [y]) for name, y in zip(("REAL", "IMAG", "COMPLEX_ABS"), outputs, strict=True)]
    compare(write.model((steps, [signal.tensor], outputs)), [[signal.array]])


@pytest.mark.parametrize(("padding", "side"), [(1, 2), (1, 3), (2, 3)])
def test_mediapipes_transposed_convolution(padding, side):
    size = 8 if padding == 1 else 6 + side
    inputs, options = (
        [x(1, 4, 4, 3), normal(2, side, side, 3), normal(2)],
        {"custom": struct.pack("<3i", padding, 2, 2)},
    )
    check("Convolution2DTransposeBias", inputs, [Tensor((1, size, size, 2))], options, kernels=OpResolverType.AUTO)


@pytest.mark.parametrize("is_regular", [False, True])
def test_detection(is_regular):
    numbers = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3, "use_regular_nms": is_regular}
    numbers |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4, "y_scale": 10.0, "x_scale": 9.0}
    options = {"custom": write.number_map(**numbers, h_scale=5.0, w_scale=4.0)}
    inputs = [x(1, 60, 4), Given(RNG.random((1, 60, 4), "float32")), RNG.uniform(0.2, 0.8, (60, 4)).astype("float32")]
    model = check("TFLite_Detection_PostProcess", inputs, "float32 " * 4, options, kernels=OpResolverType.BUILTIN)
    assert [spec.shape for spec in model.outputs] == [(1, 5, 4), (1, 5), (1, 5), (1,)]


@pytest.mark.parametrize("most", [3, 50])
def test_suppression(most):
    corners = RNG.random((30, 4), "float32")
    inputs = [Given(corners), Given(RNG.random(30, "float32")), i32(most), f32(0.2), f32(0.3)]
    check("NON_MAX_SUPPRESSION_V4", inputs, "int32 int32", kernels=OpResolverType.BUILTIN)
    check("NON_MAX_SUPPRESSION_V5", [*inputs, f32(0)], "int32 float32 int32", kernels=OpResolverType.BUILTIN)


@pytest.mark.parametrize("form", ["plain", "time major", "coupled", "peepholes and projection", "normalised", "cell"])
def test_an_lstm_keeps_its_state(form):
    is_full, is_coupled = form == "peepholes and projection", form == "coupled"
    size, shape = 3 if is_full else 6, {"time major": (5, 2, 4), "cell": (2, 4)}.get(form, (2, 5, 4))

    def gates(*shape, count=4, are_given=True):
        return [normal(*shape) if are_given and (at or not is_coupled) else None for at in range(count)]

    states = [Tensor((2, each), slots={5: np.True_}) for each in (size, 6)]
    projection = [normal(3, 6), normal(3)] if is_full else [None, None]
    given, y = Tensor(shape), Tensor()
    inputs = [given, *gates(6, 4), *gates(6, size), *gates(6, count=3, are_given=is_full), *gates(6), *projection]
    inputs += [*states, *gates(6, are_given=form == "normalised")]
    options = {"activation": 4, "cell_clip": 0.9, "projection_clip": 1.5}
    if form == "cell":
        step = operator("LSTM", inputs, [y], **options)
    else:
        step = operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [y], **options, time_major=form == "time major")
    compare(write.model(([step], [given], [y])), [[normal(*shape)] for _ in range(3)])


def variable(*shape, quantization=()):
    return Tensor(shape, *quantization, slots={5: np.True_})


def rnn_parameters(depth=4):
    return [normal(6, depth), normal(6, 6) / 2, normal(6), variable(2, 6)]


@pytest.mark.parametrize("activation", [1, 4])
@pytest.mark.parametrize("shape", [(2, 4), (5, 2, 4), (2, 5, 4)])
def test_an_rnn_keeps_its_state(shape, activation):
    given, y = Tensor(shape), Tensor()
    name, options = ("RNN", {}) if len(shape) == 2 else ("UNIDIRECTIONAL_SEQUENCE_RNN", {"time_major": shape[0] == 5})
    step = operator(name, [given, *rnn_parameters()], [y], activation=activation, **options)
    compare(write.model(([step], [given], [y])), [[normal(*shape)] for _ in range(3)])


@pytest.mark.parametrize("kind", ["RNN", "LSTM"])
@pytest.mark.parametrize("other", ["none", "with weights", "for the way back"])
@pytest.mark.parametrize(("time_major", "merge_outputs"), [(True, False), (True, True), (False, False)])
def test_bidirectional_layers(kind, other, time_major, merge_outputs):
    """Merged and batch-major, LiteRT's LSTM steps through its states by the merged width, and so past their end."""
    shape = (5, 2, 4) if time_major else (2, 5, 4)
    given, outputs = [Tensor(shape) for _ in range(1 + (other != "none"))], [Tensor() for _ in range(2 - merge_outputs)]
    options = {"activation": 4, "time_major": time_major, "merge_outputs": merge_outputs}

    def lstm_parameters():
        shapes = [*[(6, 4)] * 4, *[(6, 3)] * 4, *[(6,)] * 7, (3, 6), (3,)]
        return [normal(*each) / 2 for each in shapes]

    if kind == "RNN":
        parameters, count = [*rnn_parameters(), *rnn_parameters()], 2
    else:
        parameters, count = [*lstm_parameters(), *lstm_parameters(), *(variable(2, n) for n in (3, 6, 3, 6))], 8
        options |= {"cell_clip": 0.9, "projection_clip": 1.5}
    others = [normal(6, 4) if other == "with weights" else None for _ in range(count)]
    inputs = [given[0], *parameters, *(given[1:] or [None]), *others]
    step = operator(f"BIDIRECTIONAL_SEQUENCE_{kind}", inputs, outputs, **options)
    data = write.model(([step], given, outputs))
    if other == "for the way back" and not time_major:
        with pytest.raises(acl.Error, match="needs time_major"):
            acl.load(data)
    else:
        compare(data, [[normal(*shape) for _ in given] for _ in range(3)])


@pytest.mark.parametrize(("rank", "memory", "has_bias"), [(1, 5, True), (2, 4, False), (3, 1, True)])
def test_svdf(rank, memory, has_bias):
    given, y = Tensor((2, 7)), Tensor()
    inputs = [given, normal(6, 7), normal(6, memory), normal(6 // rank) if has_bias else None, variable(2, 6 * memory)]
    step = operator("SVDF", inputs, [y], rank=rank, activation=1)
    compare(write.model(([step], [given], [y])), [[normal(2, 7)] for _ in range(7)])


def test_svdf_on_codes():
    given, y = Tensor((2, 7), "int8", 0.02, -8), Tensor((), "int8", 0.1, -20)
    features = constant(codes("int8", 6, 7).array, 0.01)
    filters = constant(codes("int16", 6, 4).array, 2e-5)
    bias = constant(RNG.integers(-(2**25), 2**25, 3, "int32"), 2e-8)
    inputs = [given, features, filters, bias, variable(2, 24, quantization=("int16", 1e-3))]
    step = operator("SVDF", inputs, [y], rank=2, activation=1)
    compare(write.model(([step], [given], [y])), [[codes("int8", 2, 7).array] for _ in range(7)], steps=1)
