"""Damaged models end in a result or an `acl.Error`. They run in a child process with a cap on its time and memory.

A definition may trip over inputs that make no sense, and what Python then raises is reported as the node's error. That
is a fault of ours if ONNX Runtime can run the model.

For a longer search: python tests/peers/test_onnx_fuzzing.py FIRST_SEED LAST_SEED
"""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import acl
from acl.graph.frontends import read_network
from acl.graph.network.definitions import DEFINITIONS

SPARE_BYTES, SECONDS_EACH = 2**30, 20
NUMBERS = [-(2**63), -(2**31), -7, -2, -1, 0, 1, 2, 3, 5, 64, 2**31, 2**40, 2**63 - 1]
REALS = [-np.inf, -1.0, 0.0, 1e-40, 0.5, 3.0, 1e30, np.inf, np.nan]

# A tensor whose name starts with w, or with q for int8, is filled at random.
MODELS = [
    """(float[n, 4, 6, 6] x, float[8, 2, 3, 3] w1, float[8] w2, float[8, 3, 2, 2] w3) => (float[] y)
    <float[4] s = {1, 1, 1.5, 2}, int64[8] p = {0, 0, 1, 1, 0, 0, 1, 0}> {
        a = Pad<mode = "constant">(x, p)  b = Conv<group = 2, pads = [1, 0, 1, 0], strides = [1, 1]>(a, w1, w2)
        c = BatchNormalization<epsilon = 3.0>(b, w2, w2, w2, w2)  d = LeakyRelu<alpha = 0.1>(c)
        e = MaxPool<kernel_shape = [2, 2], dilations = [1, 2], ceil_mode = 1>(d)  f = Resize<mode = "linear">(e, , s)
        g = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(f)
        h = ConvTranspose<strides = [2, 2], output_padding = [1, 0]>(g, w3)  i = Concat<axis = 1>(h, h)
        j = LRN<size = 3>(i)  k = GlobalAveragePool(j)  y = Softmax<axis = 1>(k) }""",
    """(int64[2, n] x, float[5, 16] w1, float[16, 48] w2, float[16] w3) => (float[] y)
    <int64[4] shape = {0, 0, 6, 8}, int64[3] parts = {2, 2, 2}, int64[1] one = {1}, float scale = {0.3}> {
        a = Gather<axis = 0>(w1, x)  b = LayerNormalization<axis = -1, epsilon = 1e-5>(a, w3, w3)  c = MatMul(b, w2)
        d = Reshape(c, shape)  e = Transpose<perm = [0, 2, 1, 3]>(d)  q, k, v = Split<axis = 1>(e, parts)
        t = Transpose<perm = [0, 1, 3, 2]>(k)  f = MatMul(q, t)  g = Mul(f, scale)  h = Softmax<axis = -1>(g)
        i = MatMul(h, v)  j = ReduceMean<keepdims = 0>(i, one)  y, z = TopK<axis = -1>(j, one) }""",
    """(float[1, 4, 5, 5] x, int8[4, 4, 3, 3] q1, int8[4, 6] q2) => (float[] y)
    <float s = {0.1}, float[4] each = {0.1, 0.2, 0.3, 0.4}, uint8 z = {100}, int8[4] zeros = {0, 0, 0, 0}> {
        a = QuantizeLinear(x, s, z)  b = DequantizeLinear(a, s, z)  k = DequantizeLinear<axis = 0>(q1, each, zeros)
        c = Conv<pads = [1, 1, 1, 1]>(b, k)  d = QuantizeLinear(c, s, z)  e = DequantizeLinear(d, s, z)  f = Add(e, b)
        g = QuantizeLinear(f, s, z)  h = QLinearConv<strides = [3, 3]>(g, s, z, q1, each, zeros, s, z)
        i = DequantizeLinear(h, s, z)  j = Flatten<axis = 1>(i)  l, scale, zero = DynamicQuantizeLinear(j)
        m = MatMulInteger(l, q2, zero)  o = Cast<to = 1>(m)  p = Mul(scale, s)  y = Mul(o, p) }""",
    """(float[n, 2, 3] x, float[1, 16, 3] w1, float[1, 16, 4] w2) => (float[] y)
    <int64[1] first = {1}, int64[1] last = {9}, int64[4] twice = {1, 2, 1, 1}, int64[1, 1] at = {0},
     float nought = {0}> {
        a = LSTM<hidden_size = 4>(x, w1, w2)  b = Slice(a, first, last)  c = Tile(b, twice)  d = GatherND(c, at)
        e = ScatterND(c, at, d)  f = Shape(e)  g = ConstantOfShape(f)  h = Greater(e, g)  i = NonZero(h)
        j = ReduceSum<keepdims = 0>(e)  k = Less(j, nought)
        y = If(k) <then_branch = t () => (float[] r) { r = Cast<to = 1>(i) },
                   else_branch = u () => (float[] r) { r = CumSum(e, first) }> }""",
]


def original(index):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {MODELS[index]}')
    for value in model.graph.input[1:]:
        shape = [size.dim_value for size in value.type.tensor_type.shape.dim]
        values = np.random.default_rng(0).uniform(-1, 1, shape)
        values = values.astype("float32") if value.name.startswith("w") else (100 * values).astype("int8")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, value.name))
    del model.graph.input[1:]
    return model


def mutate(rng, graph):
    def pick(items):
        return items[int(rng.integers(len(items)))]

    node, tensor, kind = pick(graph.node), pick(graph.initializer), rng.integers(9)
    names = ["", *(each.name for each in graph.initializer), *(name for each in graph.node for name in each.output)]
    array = onnx.numpy_helper.to_array(tensor).copy()
    if kind == 0:
        node.op_type = pick(DEFINITIONS.names())
        del node.attribute[:]
    elif kind == 1 and node.input:
        node.input[rng.integers(len(node.input))] = pick(names)
    elif kind == 2:
        field = pick([node.input, node.output])
        field.pop() if field and rng.integers(2) else field.append(pick([*names, "new"]))
    elif kind in (3, 4) and (attributes := [attribute for each in graph.node for attribute in each.attribute]):
        attribute = pick(attributes)
        attribute.i, attribute.f = pick(NUMBERS), pick(REALS)
        if attribute.ints:
            attribute.ints[rng.integers(len(attribute.ints))] = pick(NUMBERS)
        if kind == 4 and rng.integers(2):
            attribute.type = int(rng.integers(1, 9))
    elif kind in (5, 6) and array.size:
        array.flat[rng.integers(array.size)] = np.array(pick(REALS if array.dtype.kind == "f" else NUMBERS)).astype(
            array.dtype
        )
    elif kind == 7:
        array = pick([array.T, array[None], array.ravel(), array.ravel()[:0], array.ravel()[1:]])
    else:
        array = array.astype(pick(["float16", "float64", "int32", "int64", "uint8", "bool"]))
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def damaged(seed):
    rng, model = np.random.default_rng(seed), original(seed % len(MODELS))
    if seed % 5 == 0:
        data = np.frombuffer(model.SerializeToString(), "uint8").copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        return data.tobytes()
    with np.errstate(all="ignore"):
        for _ in range(rng.integers(1, 3)):
            mutate(rng, model.graph)
    return model.SerializeToString()


def made_up_inputs(specs):
    rng = np.random.default_rng(0)
    shapes = ([min(size, 99) if isinstance(size, int) else 4 for size in spec.shape or ()] for spec in specs)
    return {spec.name: rng.uniform(0, 5, shape).astype(spec.dtype) for spec, shape in zip(specs, shapes, strict=True)}


def load_and_run(source):
    model = acl.load(source)
    model.run(made_up_inputs(model.inputs))


def is_deliberate(error):
    while isinstance(error, acl.Error) and error.__cause__:
        error = error.__cause__
    return isinstance(error, acl.Error | MemoryError)


def runs_elsewhere(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        specs = [spec._replace(dtype=spec.dtype or "float32") for spec in read_network(source).inputs]
        onnxruntime.InferenceSession(source, options).run(None, made_up_inputs(specs))
    except Exception:
        return False
    return True


def search(seeds):
    for index in range(len(MODELS)):
        load_and_run(original(index))
    assert runs_elsewhere(original(0).SerializeToString())
    if sys.platform == "linux":
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + SPARE_BYTES,) * 2)
    for seed in seeds:
        print(seed, end=" ", flush=True)
        signal.alarm(SECONDS_EACH)
        try:
            load_and_run(damaged(seed))
            print("ran")
        except acl.Error as error:
            if not is_deliberate(error) and runs_elsewhere(damaged(seed)):
                raise
            print("refused:", ascii(str(error)[:200]))


def test_a_damaged_model_runs_or_raises_our_error():
    command = [sys.executable, "-W", "ignore", __file__, "0", "500"]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    assert child.returncode == 0, child.stdout[-300:] + child.stderr
    assert 30 < child.stdout.count(" ran\n") < 400


if __name__ == "__main__":
    search(range(*map(int, sys.argv[1:])))
