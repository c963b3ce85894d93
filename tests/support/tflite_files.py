"""Writes small TFLite files with NumPy alone."""

import io
import struct
import zipfile

import numpy as np

from acl.formats.tflite.operators import builtin_name, fields_of

TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int64": 4, "string": 5, "bool": 6, "int16": 7}
TYPES |= {"complex64": 8, "int8": 9, "float64": 10, "resource": 13, "int4": 17, "bfloat16": 18}
CODES = {builtin_name(code): code for code in range(210)}
# The number of each operator's options in the schema's union, which LiteRT checks.
OPTIONS = {
    name: int(number)
    for name, number in (
        pair.split(":")
        for pair in """
        CONV_2D:1 DEPTHWISE_CONV_2D:2 AVERAGE_POOL_2D:5 MAX_POOL_2D:5 L2_POOL_2D:5 FULLY_CONNECTED:8 SOFTMAX:9
        CONCATENATION:10 ADD:11 L2_NORMALIZATION:12 LOCAL_RESPONSE_NORMALIZATION:13 LSTM:14 RESIZE_BILINEAR:15
        RESHAPE:17 SPACE_TO_DEPTH:19 MUL:21 GATHER:23 MEAN:27 SUM:27 REDUCE_PROD:27 REDUCE_MAX:27 REDUCE_MIN:27
        REDUCE_ANY:27 REDUCE_ALL:27 SUB:28 DIV:29 SQUEEZE:30 STRIDED_SLICE:32 SPLIT:35 ARG_MAX:40 TRANSPOSE_CONV:49
        SHAPE:55 ARG_MIN:57 PACK:59 ONE_HOT:61 UNPACK:64 UNIDIRECTIONAL_SEQUENCE_LSTM:71 RESIZE_NEAREST_NEIGHBOR:74
        LEAKY_RELU:75 MIRROR_PAD:77 SPLIT_V:79 REVERSE_SEQUENCE:87 IF:92 WHILE:93 DEPTH_TO_SPACE:94 BATCH_MATMUL:101
        CUMSUM:102 CALL_ONCE:103 CONV_3D:106 VAR_HANDLE:111 GELU:116 SVDF:6 RNN:7 UNIDIRECTIONAL_SEQUENCE_RNN:31
        BIDIRECTIONAL_SEQUENCE_LSTM:69 BIDIRECTIONAL_SEQUENCE_RNN:70
        """.split()  # noqa: SIM905
    )
}
u8, i32, u32, f32 = np.uint8, np.int32, np.uint32, np.float32


def flatbuffer(root, identifier):
    """A table is a dict by slot, of NumPy scalars and arrays, strings, tables and lists of tables."""
    out = bytearray(bytes(4) + identifier)

    def align(ahead=0):
        out.extend(bytes(-(len(out) + ahead) % 16))

    def link(at, value):
        struct.pack_into("<I", out, at, place(value) - at)

    def place(value):
        if isinstance(value, dict):
            fields = {slot: each for slot, each in value.items() if each is not None}
            slots = [8 + 8 * slot if slot in fields else 0 for slot in range(max(fields, default=-1) + 1)]
            align()
            vtable = len(out)
            out.extend(struct.pack(f"<{2 + len(slots)}H", 4 + 2 * len(slots), 8 + 8 * len(slots), *slots))
            align()
            start = len(out)
            out.extend(struct.pack("<i", start - vtable) + bytes(4 + 8 * len(slots)))
            for slot, each in fields.items():
                if isinstance(each, np.generic):
                    out[start + slots[slot] : start + slots[slot] + each.nbytes] = each.tobytes()
                else:
                    link(start + slots[slot], each)
            return start
        value = np.frombuffer(value.encode(), u8) if isinstance(value, str) else value
        align(4)
        start = len(out)
        out.extend(struct.pack("<I", len(value)))
        out.extend(bytes(4 * len(value)) if isinstance(value, list) else value.tobytes() + b"\0")
        for index, each in enumerate(value) if isinstance(value, list) else ():
            link(start + 4 + 4 * index, each)
        return start

    link(0, root)
    return bytes(out)


class Tensor:
    """A constant if it has `data`. `slots` are further fields of its table."""

    def __init__(self, shape=(), type="float32", scales=None, zeros=0, axis=0, data=None, name=None, slots=None):
        self.shape, self.type, self.data, self.name, self.slots = tuple(shape), str(type), data, name, dict(slots or {})
        if scales is not None:
            scales = f32(scales).reshape(-1)
            self.slots[4] = {2: scales, 3: np.broadcast_to(np.int64(zeros), scales.shape).copy(), 6: i32(axis)}


def constant(array, *quantization, **options):
    array = np.asarray(array)
    return Tensor(array.shape, array.dtype, *quantization, data=array, **options)


def operator(name, inputs, outputs, custom=None, intermediates=(), slots=None, **options):
    """An input may be an array, or None. Options are by the reader's names, or else in `slots`."""
    inputs = [constant(each) if isinstance(each, np.ndarray | np.generic) else each for each in inputs]
    table = dict(slots or {})
    for slot, key, type, _ in fields_of(name):
        if key in options:
            given = options.pop(key)
            table[slot] = given if type == "text" else i32(given) if type == "ints" else np.dtype(type).type(given)
    assert not options, options
    return name, inputs, list(outputs), table, custom, list(intermediates)


def model(*subgraphs, metadata=None, files=None):
    """A subgraph is `(operators, inputs, outputs)`. `metadata` is bytes by name, and so are the appended `files`."""
    buffers, kinds, tables = [{}], {}, []

    def buffer(data):
        buffers.append({0: np.frombuffer(data, u8)})
        return u32(len(buffers) - 1)

    for operators, inputs, outputs in subgraphs:
        indices = {}

        def listed(tensors, indices=indices):
            return i32([-1 if each is None else indices.setdefault(each, len(indices)) for each in tensors])

        table = {1: listed(inputs), 2: listed(outputs), 3: []}
        for name, reads, writes, options, custom, intermediates in operators:
            step = {0: u32(kinds.setdefault(name, len(kinds))), 1: listed(reads), 2: listed(writes)}
            step |= {3: u8(OPTIONS[name]), 4: options} if name in OPTIONS else {}
            step |= {11: u8(21), 12: options} if name == "STABLEHLO_COMPOSITE" else {}
            table[3].append(step | {5: custom and np.frombuffer(custom, u8), 8: listed(intermediates)})
        table[0] = [
            {0: i32(each.shape), 1: u8(TYPES[each.type]), 3: f"t{index}" if each.name is None else each.name}
            | {2: None if each.data is None else buffer(each.data.tobytes())}
            | each.slots
            for each, index in indices.items()
        ]
        tables.append(table)
    codes = [
        {0: u8(min(CODES[name], 127)), 3: i32(CODES[name])} if name in CODES else {0: u8(32), 1: name} for name in kinds
    ]
    # LiteRT has no version 1 of this operator.
    codes = [code | {2: i32(2)} if name == "BROADCAST_TO" else code for code, name in zip(codes, kinds, strict=True)]
    entries = [{0: name, 1: buffer(data)} for name, data in (metadata or {}).items()]
    stream = io.BytesIO(flatbuffer({0: u32(3), 1: codes, 2: tables, 4: buffers, 6: entries}, b"TFL3"))
    if files:
        with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def meaning(name, mean=None, std=None, labels=None, box_order=None):
    """What the metadata says of one input or output. `labels` names a file."""
    return {
        0: name,
        3: box_order and {0: u8(3), 1: {0: u32(box_order), 1: u8(1)}},
        4: mean and [{0: u8(1), 1: {0: f32(mean), 1: f32(std)}}],
        6: labels and [{0: labels, 2: u8(2)}],
    }


def description(inputs, outputs, name="test"):
    return {"TFLITE_METADATA": flatbuffer({0: name, 3: [{2: inputs, 3: outputs}]}, b"M001")}


def number_map(**numbers):
    """A FlexBuffer, four bytes wide."""
    keys, count = sorted(numbers), len(numbers)
    out, starts = bytearray(), []
    for key in keys:
        starts.append(len(out))
        out += key.encode() + b"\0"
    out += bytes(-len(out) % 4) + struct.pack("<I", count)
    vector = len(out)
    for start in starts:
        out += struct.pack("<I", len(out) - start)
    out += struct.pack("<3I", len(out) - vector, 4, count)
    values = len(out)
    for key in keys:
        out += struct.pack("<f" if isinstance(numbers[key], float) else "<i", numbers[key])
    out += bytes({int: 1, float: 3, bool: 26}[type(numbers[key])] << 2 | 2 for key in keys)
    out += bytes(-len(out) % 4)
    return bytes(out + struct.pack("<IBB", len(out) - values, 9 << 2 | 2, 4))
