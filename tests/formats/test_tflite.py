"""The TFLite reader, on files that the tests write themselves."""

import struct

import numpy as np
import pytest
from hypothesis import settings

import acl
from acl._kernels.formats.widening import widen
from acl.formats import tflite
from acl.formats.source import Source
from support import assert_same
from support import tflite_files as write
from support.damage import damaged
from support.tflite_files import Tensor, constant, i32, operator, u8


def read(source):
    with Source(source) as opened:
        model = tflite.read_model(opened)
        return model, tflite.read_description(model, opened)


def holding(tensor, **options):
    return write.model(([], [], [tensor]), **options)


def stored(tensor):
    return read(holding(tensor))[0].subgraphs[0].tensors[0]


def dense(size):
    return {1: i32(size)}


def listed(segments, indices):
    return {0: u8(1), 2: u8(1), 3: {0: i32(segments)}, 4: u8(3), 5: {0: u8(indices)}}


def sparse(shape, values, order, levels, blocked=()):
    return Tensor(shape, "float16", data=np.float16(values), slots={6: {0: i32(order), 1: i32(blocked), 2: levels}})


def everything():
    x = Tensor((1, 4, 4, 1), "int8", 0.5, -3, name="image", slots={7: i32([-1, 4, 4, 1])})
    weights, y, z = constant(np.int8([[[[1]]], [[[2]]]]), [0.5, 0.25]), Tensor((1, 4, 2, 2), "int8", 1), Tensor()
    table = sparse((2, 2), [1, 2], [0, 1], [dense(2), listed([0, 1, 2], [1, 0])])
    options = write.number_map(max_detections=10, y_scale=0.5, use_regular_nms=True)
    steps = [
        operator("CONV_2D", [x, weights, None], [y], slots={1: i32(2), 2: i32(1), 3: u8(3)}),
        operator("TFLite_Detection_PostProcess", [y, table], [z], options),
        operator("Convolution2DTransposeBias", [y], [z], struct.pack("<3i", 1, 2, 3)),
        operator("GELU", [z], [z]),
    ]
    outputs = [write.meaning("scores", labels="labels.txt"), write.meaning("location", box_order=[1, 0, 3, 2])]
    metadata = write.description([write.meaning("image", [127.5], [2, 3, 4])], outputs, "detector")
    metadata |= {"min_runtime_version": b"1.5.0\0\0\0", "binary": b"\1\0\xff"}
    return write.model((steps, [x], [y, z]), metadata=metadata, files={"labels.txt": "\ufeffcat\r\n\r\ncafé \n\n"})


def test_records():
    (main,) = read(everything())[0].subgraphs
    convolution, detection, transposed, gelu = main.operators
    assert (convolution.name, convolution.is_custom, convolution.inputs[2]) == ("CONV_2D", False, -1)
    strides = {"stride_w": 2, "stride_h": 1, "dilation_w": 1, "dilation_h": 1}
    assert convolution.options == {"padding": 0, "activation": 3, **strides}
    assert detection.is_custom and detection.options == {"max_detections": 10, "y_scale": 0.5, "use_regular_nms": 1}
    assert transposed.options == {"padding": 0, "stride_w": 2, "stride_h": 3}
    assert (gelu.name, gelu.options) == ("GELU", {"approximate": False})
    x, weights = (main.tensors[index] for index in convolution.inputs[:2])
    assert (x.name, x.type, x.shape, x.signature, x.data) == ("image", "int8", (1, 4, 4, 1), (-1, 4, 4, 1), None)
    assert (x.scales.tolist(), x.zero_points.tolist()) == ([0.5], [-3])
    assert (weights.data.ravel().tolist(), weights.scales.tolist()) == ([1, 2], [0.5, 0.25])


@pytest.mark.parametrize("padding", [0, 2**20])
def test_description(tmp_path, padding):
    data = everything()
    archive = data.index(b"PK\3\4")
    (tmp_path / "m").write_bytes(data[:archive] + bytes(padding) + data[archive:])
    description = read(tmp_path / "m")[1]
    assert description.texts == {"name": "detector", "min_runtime_version": "1.5.0"}
    assert description.labels == ("cat", "", "café")
    assert (description.inputs[0].mean, description.inputs[0].std) == ((127.5,), (2, 3, 4))
    assert (description.outputs[1].box_form, description.outputs[1].box_order) == ("corners", (1, 0, 3, 2))
    assert read(data[:archive])[1].labels is None


def test_four_bit_codes_are_widened():
    assert_same(stored(Tensor((3,), "int4", data=u8([0xF1, 8]))).data, np.int8([1, -1, -8]))


def test_sparse_rows():
    tensor = sparse((3, 4), [6, 9, 8, 5], [0, 1], [dense(3), listed([0, 3, 3, 4], [0, 2, 3, 1])])
    assert_same(stored(tensor).data, np.float16([[6, 0, 9, 8], [0, 0, 0, 0], [0, 5, 0, 0]]))


def test_sparse_columns():
    tensor = sparse((2, 3), [7, 8], [1, 0], [listed([0, 1], [2]), dense(2)])
    assert_same(stored(tensor).data, np.float16([[0, 0, 7], [0, 0, 8]]))


def test_sparse_blocks():
    levels = [dense(2), listed([0, 1, 2], [1, 0]), dense(2), dense(2)]
    tensor = sparse((4, 4), range(1, 9), [0, 1, 2, 3], levels, [0, 1])
    assert_same(stored(tensor).data, np.float16([[0, 0, 1, 2], [0, 0, 3, 4], [5, 6, 0, 0], [7, 8, 0, 0]]))


def test_weights_after_the_tables():
    subgraph = {0: [{0: i32([2]), 1: u8(7), 2: np.uint32(1)}], 2: i32([0])}
    tables = write.flatbuffer({2: [subgraph], 4: [{}, {1: np.uint64(1001), 2: np.uint64(4)}]}, b"TFL3")
    assert read(tables.ljust(1001, b"\0") + b"\1\0\2\0")[0].subgraphs[0].tensors[0].data.tolist() == [1, 2]


def one_table_many_times():
    """A thousand tensors that are all the same table, whose name is long."""
    tensors = [*[{}] * 999, {3: "x" * 100_000}]
    data = bytearray(write.flatbuffer({2: [{0: tensors, 2: i32([0])}]}, b"TFL3"))
    start = data.index(struct.pack("<I", 1000)) + 4
    last = struct.unpack_from("<I", data, start + 3996)[0] + 3996
    struct.pack_into("<1000I", data, start, *(last - 4 * index for index in range(1000)))
    return bytes(data)


def with_labels(text):
    metadata = write.description([], [write.meaning("", labels="a")])
    return holding(Tensor(), metadata=metadata, files={"a": text})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"\xff\xff\0\0TFL3", "outside"),
        (one_table_many_times, "overlap"),
        (lambda: holding(Tensor((2**20, 2**20), data=np.float32([1]))), "doesn't fill"),
        (lambda: holding(Tensor((3,), "int8", [1, 2])), "don't suit"),
        (lambda: holding(sparse((2**30, 2**20), [1], [0, 1], [dense(2**30), listed([0, 1], [0])])), "too few"),
        (lambda: holding(sparse((2**30,), [1], [0], [listed([0, 1], [0])])), "times the size"),
        (lambda: holding(sparse((2,), [1], [0], [listed([0, 1], [2])])), "outside its shape"),
        (lambda: with_labels("a" * 2**25), "more than 16 MiB"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(acl.Error, match=cause):
        read(make())


def test_damage_is_read_or_refused():
    data, refused = everything(), 0
    copies = [*(data[:end] for end in range(0, len(data), 7)), *damaged(data, 50 * settings().max_examples)]
    for copy in copies:
        try:
            read(copy)
        except acl.Error:
            refused += 1
    assert len(copies) / 10 < refused < len(copies)


def test_every_half_is_widened_as_by_numpy():
    halves = np.arange(2**16 + 3).astype("uint16").view("float16")
    singles, is_number = widen(halves, np.empty(halves.size, "float32")), ~np.isnan(halves)
    assert singles[is_number].tobytes() == halves[is_number].astype("float32").tobytes()
    assert np.isnan(singles[~is_number]).all()
