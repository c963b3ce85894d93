"""Random chains of layers with random attributes, against ONNX Runtime.

For a longer search: python tests/peers/test_onnx_random_networks.py FIRST_SEED LAST_SEED
"""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as status

import acl


class Network:
    """Grows an ONNX graph. A `Graph` follows it to tell the shapes."""

    def __init__(self, seed):
        self.rng, self.graph = np.random.default_rng(seed), acl.graph.Graph()
        sizes = self.rng.integers(1, self.pick(40, 20, 20, 8), self.pick(1, 2, 2, 2, 3))
        self.x = self.floats(self.pick(1, 1, 2, 3), self.channels(), *sizes)
        self.values = [self.graph.input("x", self.x.shape)]
        self.names, self.nodes, self.constants = {self.values[0]: "x"}, [], []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def several(self, count, *choices):
        return [self.pick(*choices) for _ in range(count)]

    def channels(self):
        return self.pick(1, 2, 3, 4, 5, 8, 16, 24, 33, 64)

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype("float32")

    def weights(self, *shape):
        return self.floats(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))

    def like(self, x):
        """An earlier value of the same shape."""
        return self.pick(*(value for value in [x, *self.values] if value.shape == x.shape))

    def op(self, op, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, map(self._name, inputs), [name], **attributes))
        try:
            result = self.graph.op(op, *inputs, **attributes)
        except acl.Error as refusal:
            assert not self._gives_elements(name), f"ONNX Runtime takes what we refuse: {refusal}"
            self.nodes.pop()
            raise
        self.names[result] = name
        return result

    def _gives_elements(self, name):
        try:
            return theirs(self.model([name]), self.x)[0].size > 0
        except (status.Fail, status.InvalidArgument, status.RuntimeException):
            return False

    def _name(self, given):
        if given is None or isinstance(given, acl.graph.Value):
            return self.names.get(given, "")
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(given), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, outputs, varying=False):
        helper = onnx.helper
        x = helper.make_tensor_value_info(
            "x", onnx.TensorProto.FLOAT, [None] * self.x.ndim if varying else self.x.shape
        )
        results = list(map(helper.make_empty_tensor_value_info, sorted(outputs)))
        graph = helper.make_graph(self.nodes, "random", [x], results, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)]).SerializeToString()


def theirs(model, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, {"x": x})


def window(n, x):
    size = n.several(len(x.shape) - 2, 1, 2, 3, 3, 5)
    pads = [int(n.rng.integers(each)) for each in size * 2]
    return {"kernel_shape": size, "pads": pads, "strides": n.several(len(size), 1, 1, 2, 3)}


def convolution(n, x):
    channels, options = x.shape[1], window(n, x)
    groups = n.pick(1, 1, channels, np.gcd(channels, 4).item())
    each, size = n.channels() if groups == 1 else n.pick(1, 1, 2, 3), options["kernel_shape"]
    options |= {"group": groups, "dilations": n.several(len(size), 1, 1, 1, 2)}
    bias = n.pick(None, n.floats(groups * each))
    if n.pick(True, True, False):
        return n.op("Conv", x, n.weights(groups * each, channels // groups, *size), bias, **options)
    extra = [int(n.rng.integers(stride)) for stride in options["strides"]]
    return n.op("ConvTranspose", x, n.weights(channels, each, *size), bias, output_padding=extra, **options)


def same_size_convolution(n, x):
    size = [n.pick(1, 3)] * (len(x.shape) - 2)
    return n.op("Conv", x, n.weights(x.shape[1], x.shape[1], *size), auto_pad="SAME_UPPER")


def pooling(n, x):
    options = window(n, x) | {"ceil_mode": n.pick(0, 0, 1)}
    if n.pick(True, False):
        return n.op("MaxPool", x, **options)
    return n.op("AveragePool", x, count_include_pad=n.pick(0, 1 - options["ceil_mode"]), **options)


def resizing(n, x):
    mode = n.pick("nearest", "linear", "cubic" if len(x.shape) == 4 else "nearest")
    options = {"coordinate_transformation_mode": n.pick("half_pixel", "asymmetric", "align_corners"), "mode": mode}
    if mode == "nearest":  # Away from ties, which runtimes round differently.
        options |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return n.op("Resize", x, None, np.float32([1, 1, *n.several(len(x.shape) - 2, 0.5, 1, 2)]), **options)
    return n.op("Resize", x, None, None, np.int64([*x.shape[:2], *n.several(len(x.shape) - 2, 2, 7, 16)]), **options)


def normalization(n, x):
    gamma, beta, mean = n.floats(3, x.shape[1])
    return n.pick(
        lambda: n.op("BatchNormalization", x, gamma, beta, mean, 1 + mean**2),
        lambda: n.op("InstanceNormalization", x, gamma, beta, epsilon=0.1),
        lambda: n.op("LayerNormalization", x, *n.floats(2, x.shape[-1]), epsilon=0.1),
        lambda: n.op("LayerNormalization", x, *n.floats(2, *x.shape[2:]), axis=2, epsilon=0.1),
        lambda: n.op(n.pick("Softmax", "LogSoftmax"), x, axis=n.pick(0, 1, 2, -1)),
    )()


def arithmetic(n, x):
    other = n.pick(n.like(x), n.like(x), n.floats(*(n.pick(1, size) for size in x.shape[n.pick(0, 1, 2) :])))
    return n.op(n.pick("Add", "Add", "Sub", "Mul", "Max"), *[x, other][:: n.pick(1, -1)])


def activation(n, x):
    return n.op(n.pick("Relu", "Relu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "HardSigmoid", "LeakyRelu", "Elu"), x)


def gating(n, x):
    axes = np.int64(sorted(set(n.several(2, *range(len(x.shape))))))
    return n.op("Mul", x, n.op("Sigmoid", n.op(n.pick("ReduceMean", "ReduceMax", "ReduceL2"), x, axes)))


def product(n, x):
    if n.pick(True, False):
        return n.op("MatMul", x, n.weights(n.channels(), x.shape[-1]).T)
    rank = len(x.shape)
    keys = n.op("Transpose", n.like(x), perm=[*range(rank - 2), rank - 1, rank - 2])
    return n.op("MatMul", n.op("Softmax", n.op("Mul", n.op("MatMul", x, keys), np.float32(0.1))), n.like(x))


def movement(n, x):
    rank = len(x.shape)
    axis, axes, pads = int(n.rng.integers(rank)), n.rng.permutation(rank), [0, 0, *n.several(rank - 2, 0, 1)]
    return n.pick(
        lambda: n.op("Transpose", x, perm=axes.tolist()),
        lambda: n.op("Reshape", x, np.int64(x.shape)[axes]),
        lambda: n.op("Concat", x, n.like(x), axis=n.pick(1, axis)),
        lambda: n.op("Slice", x, *np.int64([[x.shape[axis] // 2], [99], [axis], [n.pick(1, 2)]])),
        lambda: n.op("Pad", x, np.int64(pads * 2), mode=n.pick("constant", "constant", "edge")),
        lambda: n.op("Gather", x, n.rng.integers(x.shape[axis], size=3), axis=axis),
    )()


LAYERS = [convolution, convolution, same_size_convolution, pooling, resizing, normalization, arithmetic, arithmetic]
LAYERS += [activation, activation, gating, product, movement, movement]


def distances(seed):
    network = Network(seed)
    while len(network.values) < 9:
        try:
            value = network.pick(*LAYERS)(network, network.pick(*network.values[-2:], network.values[-1]))
        except acl.Error:
            continue
        if 0 < np.prod(value.shape) < 200_000:
            network.values.append(value)
    outputs = {network.names[value] for value in (network.values[-1], network.pick(*network.values[1:]))}
    wanted, data = theirs(network.model(outputs), network.x), network.model(outputs, varying=seed % 2)
    got = list(acl.load(data).run(network.x).values())
    assert [y.shape for y in got] == [y.shape for y in wanted]
    return [np.abs(y - z).max() / max(np.abs(z).max(), 1) for y, z in zip(got, wanted, strict=True)]


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_random_network_gives_what_onnx_runtime_does(first):
    assert [seed for seed in range(first, first + 50) if not np.max(distances(seed)) < 1e-4] == []


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        assert np.max(distances(seed)) < 1e-4, seed
