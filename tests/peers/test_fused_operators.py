"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import acl
from support import onnx_files as files
from support import random_array


def floats(*shape):
    return random_array(sum(shape), shape, "float32")


def one_node(op, inputs, outputs, constant=(), **attributes):
    """The model and its feeds. `constant` has the places of the inputs that are stored in it."""
    names = ["" if each is None else f"x{index}" for index, each in enumerate(inputs)]
    given = {name: each for name, each in zip(names, inputs, strict=True) if name}
    constants = {names[index]: given.pop(names[index]) for index in constant if names[index]}
    results = [f"y{index}" if index in outputs else "" for index in range(max(outputs) + 1)]
    node = files.node(op, ",".join(names), ",".join(results), "com.microsoft", **attributes)
    specs = [files.value(name, each.dtype, each.shape) for name, each in given.items()]
    body = files.graph([node], specs, [files.message({1: name}) for name in results if name], constants)
    return files.model(body, {"": 21, "com.microsoft": 1}), given


def check(op, inputs, outputs=(0,), tolerance=2e-5, **options):
    model, feeds = one_node(op, inputs, outputs, **options)
    wanted = onnxruntime.InferenceSession(model).run(None, feeds)
    for got, want in zip(acl.load(model).run(feeds).values(), wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, atol=tolerance * max(1, abs(want).max(initial=0)))


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(("bits", "zero_points"), [(2, None), (4, None), (4, "packed"), (4, "floats"), (8, "packed")])
@pytest.mark.parametrize(("rows", "depth", "block_size"), [(1, 96, 32), (6, 70, 16), (5, 200, 128)])
def test_matmul_n_bits(level, bits, zero_points, rows, depth, block_size):
    blocks = -(-depth // block_size)
    zeros = {"packed": random_array(0, 21 * -(-blocks * bits // 8), "uint8"), "floats": floats(21, blocks)}
    codes = random_array(1, (21, blocks, block_size * bits // 8), "uint8")
    inputs = [floats(2, rows, depth), codes, floats(21 * blocks), zeros.get(zero_points), None, floats(21)]
    sizes = {"K": depth, "N": 21, "bits": bits, "block_size": block_size}
    # For these ONNX Runtime has no integer kernel, and so doesn't round the input.
    tolerance = 1e-2 if (level, bits, block_size) == (4, 2, 16) else 2e-5
    check("MatMulNBits", inputs, tolerance=tolerance, constant=range(1, 6), accuracy_level=level, **sizes)


def test_matmul_n_bits_in_float16():
    x, scales = floats(3, 64).astype("float16"), floats(20, 2).astype("float16")
    inputs = [x, random_array(1, (20, 2, 16), "uint8"), scales]
    check("MatMulNBits", inputs, tolerance=2e-3, constant=(1, 2), K=64, N=20, block_size=32)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("bits", "shape"), [(4, (9, 32)), (8, (9, 64)), (4, (9, 28)), (4, (9, 3, 32))])
def test_gather_block_quantized(has_zero_points, bits, shape):
    zeros = random_array(0, (*shape[:-1], bits // 4), "uint8") if has_zero_points else None
    inputs = [random_array(1, shape, "uint8"), np.array([[8, -2], [0, 3]]), floats(*shape[:-1], 2), zeros]
    check("GatherBlockQuantized", inputs, constant=(0, 2, 3), bits=bits, block_size=32, quantize_axis=len(shape) - 1)


def rotary_tables(positions, pairs):
    angles = np.arange(positions)[:, None] * 0.7 ** np.arange(pairs)
    return np.cos(angles).astype("float32"), np.sin(angles).astype("float32")


@pytest.mark.parametrize(("length", "pasts", "room"), [(11, [0, 0], 0), (1, [5, 3], 5), (3, [4], 4), (1, [6, 2], 20)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "is_packed": True},
        {"local_window_size": 3, "softcap": 2.0, "scale": 0.4},
        {"smooth_softmax": 1},
        {"has_extras": True},
    ],
)
def test_group_query_attention(length, pasts, room, options):
    options, batch, total = dict(options), len(pasts), max(pasts) + length
    new = [floats(batch, length, 4 * 32), floats(batch, length, 2 * 32), floats(batch, length, 2 * 32) + 1]
    new = [np.concatenate(new, -1), None, None] if options.pop("is_packed", False) else new
    in_use = np.arange(room)[:, None] < np.reshape(pasts, (-1, 1, 1, 1))
    caches = [floats(batch, 2, room, 32) * in_use * sign for sign in (1, -1)]
    tables = rotary_tables(30, 8) if options.get("do_rotary") else (None, None)
    extras = [None, floats(1, 4, length, total), floats(4)] if options.pop("has_extras", False) else []
    inputs = [*new, *caches, np.int32(pasts) + (length - 1), np.array(total, "int32"), *tables, *extras]
    check("GroupQueryAttention", inputs, range(3), num_heads=4, kv_num_heads=2, **options)


MASKS = {
    "none": lambda keys: None,
    "lengths": lambda keys: np.int32([keys, 2]),
    "ends and starts": lambda keys: np.int32([keys, 3, 0, 0]),
    "keys": lambda keys: np.int32(np.arange(keys) % [[2], [3]] == 0),
    "queries and keys": lambda keys: np.int32(np.arange(keys) % np.arange(1, 9).reshape(2, 4, 1) == 0),
}


@pytest.mark.parametrize("mask", ["none", "lengths", "keys", "queries and keys"])
@pytest.mark.parametrize(("past", "unidirectional"), [(0, 0), (0, 1), (3, 1)])
def test_multi_head_attention(mask, past, unidirectional):
    caches = [floats(2, 2, past, 8), floats(2, 2, past, 8) + 1] if past else []
    new = [floats(2, 4, 16) + shift for shift in range(3)]
    inputs = [*new, floats(48), MASKS[mask](4 + past), floats(1, 2, 4, 4 + past), *caches]
    check("MultiHeadAttention", inputs, range(3 if past else 1), num_heads=2, unidirectional=unidirectional)


def test_multi_head_attention_over_a_finished_cache():
    check("MultiHeadAttention", [floats(2, 1, 16), floats(2, 2, 9, 8), floats(2, 2, 9, 8) + 1, floats(48)], num_heads=2)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("past", [0, 3])
def test_attention(mask, past):
    inputs = [floats(2, 4, 12), floats(12, 48) / 3, floats(48), MASKS[mask](4 + past)]
    inputs += [floats(2, 2, 2, past, 8)] if past else [None, floats(2, 1, 4, 4)]
    check("Attention", inputs, range(2 if past else 1), constant=(1, 2), num_heads=2, unidirectional=int(past > 0))


def test_attention_with_wider_values():
    inputs = [floats(1, 5, 12), floats(12, 40) / 3, floats(40), np.int32([0])]
    check("Attention", inputs, tolerance=2e-3, constant=(1, 2), num_heads=2, qkv_hidden_sizes=[8, 8, 24])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.array([4]), np.array([[0, 9, 2], [5, 5, 1]])])
@pytest.mark.parametrize(("shape", "pairs"), [((2, 3, 32), 8), ((2, 2, 3, 16), 8), ((2, 3, 32), 3)])
def test_rotary_embedding(interleaved, positions, shape, pairs):
    partial = {"rotary_embedding_dim": 6, "num_heads": 2} if pairs == 3 else {}
    inputs = [floats(*shape), positions, *rotary_tables(10, pairs)]
    check("RotaryEmbedding", inputs, constant=(2, 3), interleaved=interleaved, **partial)


@pytest.mark.parametrize("bias", [None, floats(24) + 1])
def test_skip_simplified_layer_normalization(bias):
    check("SkipSimplifiedLayerNormalization", [floats(2, 3, 24), floats(1, 3, 24), floats(24), bias], (0, 3))


@pytest.mark.parametrize("is_whole", [False, True])
def test_embed_layer_normalization(is_whole):
    tokens, mask = np.int32([[3, 0, 8], [1, 1, 4]]), np.int32([[1, 1, 1], [1, 0, 0]])
    inputs = [tokens, None, floats(9, 16), floats(5, 16), None, floats(16), floats(16) + 1]
    if is_whole:
        inputs = [tokens, mask, *inputs[2:4], floats(2, 16), *inputs[5:], mask, np.int32([[4, 2, 0]])]
    check("EmbedLayerNormalization", inputs, range(3))


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(activation, parameters):
    inputs = [floats(1, 4, 6, 6), floats(6, 2, 3, 3), floats(6), floats(1, 6, 6, 6)]
    options = {"activation_params": parameters} if parameters else {}
    check("FusedConv", inputs, constant=(1, 2), activation=activation, group=2, pads=[1] * 4, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", {}), ("Softplus", {}), ("Elu", {"alpha": 0.5}), ("Selu", {"alpha": 1.5, "gamma": 2.0})],
)
def test_fused_gemm(activation, parameters):
    options = {f"activation_{name}": value for name, value in parameters.items()}
    check("FusedGemm", [floats(3, 7), floats(5, 7), floats(5)], activation=activation, transB=1, alpha=0.5, **options)


def gqa_inputs(room, total):
    new = [floats(1, 1, 16)] * 3
    return [*new, *[floats(1, 1, room, 16)] * 2, np.int32([total - 1]), np.array(total, "int32"), *rotary_tables(6, 8)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GroupQueryAttention", [*gqa_inputs(2, 3), None, None, None, floats(1)], {}, "GroupQueryAttention input 12"),
        ("GroupQueryAttention", gqa_inputs(2, 3), {"kv_cache_bit_width": 8}, "attribute kv_cache_bit_width"),
        ("MatMulNBits", [floats(1), floats(1), floats(1), None, np.int32([0])], {}, "MatMulNBits input 4"),
        ("MatMulNBits", [floats(1)] * 3, {"weight_prepacked": 1}, "weight_prepacked=1"),
        ("MultiHeadAttention", [*[floats(1)] * 8, np.int32([0])], {}, "MultiHeadAttention input 8"),
    ],
)
def test_what_is_unknown_is_refused_at_load(op, inputs, attributes, message):
    with pytest.raises(acl.Error, match=message):
        acl.load(one_node(op, inputs, (0,), **attributes)[0])


@pytest.mark.parametrize(
    ("room", "total", "message"), [(2, 5, "can't make a total of 5"), (6, 7, "out of range|0 to 5")]
)
def test_a_short_cache_and_a_position_past_the_table(room, total, message):
    options = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1}
    model, feeds = one_node("GroupQueryAttention", gqa_inputs(room, total), range(3), **options)
    with pytest.raises(acl.Error, match=message):
        acl.load(model).run(feeds)


def small_codes(*shape):
    """Of 7 bits, whose products ONNX Runtime doesn't saturate on any CPU."""
    return random_array(sum(shape), shape, "int8") >> 1


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("columns", [(), (21,)])
def test_fused_dynamic_quantization(constant, columns):
    b, scales = small_codes(40, 21), np.full(columns, 0.01, "float32") * (floats(21) ** 2 + 1 if columns else 1)
    zeros, bias = small_codes(21) if columns else np.array(3, "int8"), floats(21)
    inputs = [floats(2, 5, 40), b, np.asarray(scales), zeros, bias]
    check("DynamicQuantizeMatMul", inputs, constant=range(1, 5) if constant else ())
    codes, scale, zero = random_array(0, (2, 5, 40), "uint8"), np.array(0.1, "float32"), np.array(99, "uint8")
    inputs = [codes, b, scale, np.asarray(scales), zero, zeros, bias]
    check("MatMulIntegerToFloat", inputs, constant=range(1, 7) if constant else ())


@pytest.mark.parametrize("has_past", [False, True])
def test_quantized_attention(has_past):
    scales, zeros = [np.array(0.01, "float32")] * 2, [np.array(120, "uint8"), np.array(2, "int8")]
    inputs = [random_array(0, (2, 5, 16), "uint8"), small_codes(16, 48), floats(48), *scales]
    inputs += [None, *zeros, floats(2, 2, 2, 3, 8)] if has_past else [np.array([5, 3], "int32"), *zeros]
    outputs = (0, 1) if has_past else (0,)
    check("QAttention", inputs, outputs, constant=(1, 2, 4, 7), num_heads=2, unidirectional=int(has_past))


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embed_layer_normalization(has_segments):
    tokens, mask = np.array([[3, 8, 0], [1, 1, 5]], "int32"), np.array([[1, 1, 1], [1, 1, 0]], "int32")
    codes = [random_array(seed, shape, "uint8") for seed, shape in enumerate([(9, 16), (4, 16), (2, 16), 16, 16])]
    scales, zeros = [np.array(n / 99, "float32") for n in range(1, 6)], [np.array(n, "uint8") for n in range(99, 104)]
    inputs = [tokens, tokens % 2, *codes, mask, *scales, *zeros]
    inputs = [each if has_segments or place not in (1, 4, 10, 15) else None for place, each in enumerate(inputs)]
    check("QEmbedLayerNormalization", inputs, (0, 1), constant=(*range(2, 7), *range(8, 18)), epsilon=1e-5)


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize(("depth", "block_size"), [(64, 16), (37, 64)])
def test_matmul_bnb4(quant_type, depth, block_size):
    inputs = [floats(2, 3, depth), random_array(0, -(-21 * depth // 2), "uint8"), floats(-(-21 * depth // block_size))]
    check("MatMulBnb4", inputs, constant=(1, 2), K=depth, N=21, block_size=block_size, quant_type=quant_type)


@pytest.mark.parametrize("constant", [(), (1, 2, 3, 8, 9, 10, 11)])
@pytest.mark.parametrize(("direction", "count"), [("reverse", 1), ("bidirectional", 2)])
@pytest.mark.parametrize("columns", [(), (32,)])
@pytest.mark.parametrize("options", [{}, {"input_forget": 1}])
def test_dynamic_quantize_lstm(constant, direction, count, columns, options):
    """With one sequence, since each of ONNX Runtime's threads quantizes its own part of a batch."""
    scales, zeros = (floats(count, *columns) ** 2 + 1) / 300, np.zeros((count, *columns), "int8")
    inputs = [floats(4, 1, 10), small_codes(count, 10, 32), small_codes(count, 8, 32), floats(count, 64)]
    inputs += [None, floats(count, 1, 8), None, None, scales, zeros, scales / 2, zeros]
    check("DynamicQuantizeLSTM", inputs, (0, 1, 2), constant=constant, direction=direction, hidden_size=8, **options)
