"""Writes small ONNX files with NumPy alone. Each function gives the bytes of one message."""

import struct

import numpy as np

TYPES = "_ float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64".split()  # noqa: SIM905
UINT4, INT4 = 21, 22


class Graph(bytes):
    """Told apart from other bytes where it is an attribute."""


class Reference(str):
    """An attribute that stands for one of the enclosing function's."""


def varint(number):
    number, encoded = int(number) % 2**64, bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes(encoded + bytes([number]))


def field(number, value):
    """A list is a repeated field, and None an absent one."""
    if value is None or isinstance(value, list | tuple):
        return b"".join(field(number, each) for each in value or ())
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    if isinstance(value, str | bytes):
        data = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(data)) + data
    return varint(number << 3) + varint(value)


def message(fields):
    return b"".join(field(number, value) for number, value in fields.items())


def type_code(dtype):
    return dtype if isinstance(dtype, int) else TYPES.index(np.dtype(dtype).name)


def entries(texts):
    return [message({1: key, 2: str(text)}) for key, text in (texts or {}).items()]


def tensor(name, array):
    array = np.asarray(array)
    return message({1: array.shape, 2: type_code(array.dtype), 8: name, 9: array.tobytes()})


def external_tensor(name, shape, dtype, **place):
    return message({1: shape, 2: type_code(dtype), 8: name, 13: entries(place), 14: 1})


def sparse_tensor(name, shape, values, indices):
    return message({1: tensor(name, values), 2: tensor("", indices), 3: shape})


def value(name, dtype=None, shape=None):
    dims = [message({2 if isinstance(size, str) else 1: size}) for size in shape or ()]
    described = message({1: dtype and type_code(dtype), 2: None if shape is None else message({1: dims})})
    return message({1: name, 2: message({1: described})})


def attribute(name, given):
    if isinstance(given, Reference):
        return message({1: name, 21: given})
    if isinstance(given, np.ndarray):
        return message({1: name, 5: tensor("", given), 20: 4})
    if isinstance(given, list):
        number, kind = {float: (7, 6), int: (8, 7), str: (9, 8)}[type(given[0]) if given else int]
    else:
        number, kind = {float: (2, 1), int: (3, 2), str: (4, 3), Graph: (6, 5)}[type(given)]
    return message({1: name, number: given, 20: kind})


def node(op, inputs, outputs="y", domain=None, **attributes):
    """Names are separated by commas."""
    described = [attribute(*each) for each in attributes.items()]
    return message({1: inputs.split(",") if inputs else [], 2: outputs.split(","), 4: op, 5: described, 7: domain})


def graph(nodes, inputs=(), outputs=("y",), constants=None, tensors=(), sparse=()):
    """An input or output is a name or a `value`; `constants` are arrays by name, and `tensors` are messages."""
    inputs, outputs = ([value(each) if isinstance(each, str) else each for each in ends] for ends in (inputs, outputs))
    stored = [*(tensor(*each) for each in (constants or {}).items()), *tensors]
    return Graph(message({1: nodes, 2: "test", 5: stored, 11: inputs, 12: outputs, 15: sparse}))


def imports(opsets):
    return [message({1: domain, 2: version}) for domain, version in (opsets or {"": 21}).items()]


def function(name, nodes, inputs, outputs, opsets=None, **defaults):
    """In the domain "own"."""
    described = [attribute(*each) for each in defaults.items()]
    ends = {4: inputs.split(","), 5: outputs.split(",")}
    return message({1: name, **ends, 7: nodes, 9: imports(opsets), 10: "own", 11: described})


def model(body, opsets=None, functions=(), metadata=None):
    return message({1: 10, 2: "tests", 7: body, 8: imports(opsets), 14: entries(metadata), 25: functions})
