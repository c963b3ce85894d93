import pickle

import numpy as np
import pytest

import acl

Q = acl.QuantizationInfo


@pytest.mark.parametrize(
    ("dtype", "quantization", "name"),
    [
        ("uint8", None, "U8"),
        (">i2", None, "S16"),
        ("float16", None, "F16"),
        ("uint8", Q(0.5, 3), "QASYMM8"),
        ("int8", Q(0.5, -3), "QASYMM8_SIGNED"),
        ("int16", Q(0.5), "QSYMM16"),
        ("int8", Q([0.5, 0.25]), "QSYMM8_PER_CHANNEL"),
        ("int32", Q(0.5), "S32"),
    ],
)
def test_data_types_have_acl_names(dtype, quantization, name):
    assert acl.TensorInfo((2, 3), dtype, quantization).data_type is acl.DataType[name]


def test_scales_are_float32():
    assert Q(0.1, 2).scale == float(np.float32(0.1))
    assert Q(0.1, 2) == Q(np.float32(0.1), np.int8(2)) != Q(0.1, 3)
    assert len({Q([1, 2], 0, axis=1), Q([1.0, 2.0], [0, 0], axis=1)}) == 1


@pytest.mark.parametrize("scale", [0, -1.0, np.nan, np.inf, 1e-60, 1e60, 10**400, "1", None, [], [1.0, 0.0], [[1.0]]])
def test_bad_scales_are_refused(scale):
    with pytest.raises(acl.Error, match="scale"):
        Q(scale)


@pytest.mark.parametrize("offset", [0.5, 2**70, "0", None, [[1, 2]]])
def test_bad_offsets_are_refused(offset):
    with pytest.raises(acl.Error, match="offset"):
        Q(1.0, offset)


@pytest.mark.parametrize(
    ("array", "quantization", "match"),
    [
        (np.zeros(3, "uint8"), Q(1.0, -1), "offset"),
        (np.zeros(3, "float32"), Q(1.0), "codes"),
        (np.zeros(3, "int8"), Q([1.0, 2.0]), "2 scales"),
        (np.zeros(3, "int8"), Q([1.0] * 3, axis=1), "axis"),
        (np.zeros(3, "int8"), 0.5, "QuantizationInfo"),
        (np.zeros(3, "complex64"), None, "complex64"),
        ("text", None, "str"),
        ([[1], [2, 3]], None, "array"),
    ],
)
def test_bad_tensors_are_refused(array, quantization, match):
    with pytest.raises(acl.Error, match=match):
        acl.Tensor(array, quantization)


def test_a_tensor_shares_its_memory():
    array = np.arange(12, dtype="uint8").reshape(3, 4)[:, 1:]
    tensor = acl.Tensor(array, Q(0.5, 2))
    assert tensor.numpy() is array
    assert np.shares_memory(np.asarray(tensor), array) and np.shares_memory(np.from_dlpack(tensor), array)
    assert tensor.info == acl.TensorInfo((3, 3), "uint8", Q(0.5, 2))
    np.testing.assert_array_equal(tensor.dequantize(), np.float32(array - 2.0) * 0.5, strict=True)


def test_buffers_and_dlpack_are_arrays():
    class OnlyDLPack:
        array = np.uint8([1, 254])

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    for value in (b"\x01\xfe", bytearray(b"\x01\xfe"), memoryview(b"\x01\xfe"), OnlyDLPack()):
        assert acl.add(value, 3).tolist() == [4, 255]


def test_a_memory_map_is_an_array(tmp_path):
    np.save(tmp_path / "x.npy", np.uint8([1, 254]))
    assert acl.add(np.load(tmp_path / "x.npy", mmap_mode="r"), 3).tolist() == [4, 255]


def test_records_and_tensors_pickle():
    for value in (Q([1.0, 2.0], [1, 2]), acl.TensorInfo((2,), "int8", Q(0.5)), acl.PoolingLayerInfo("max", 3)):
        assert pickle.loads(pickle.dumps(value)) == value
    tensor = pickle.loads(pickle.dumps(acl.Tensor(np.int8([1, 2]), Q(0.5, 1))))
    assert (tensor.numpy().tolist(), tensor.quantization) == ([1, 2], Q(0.5, 1))


def test_a_status_is_true_only_without_an_error():
    assert acl.Status() and acl.Status().error_description == ""
    assert not acl.Status("wrong") and acl.Status("wrong").error_description == "wrong"
    assert issubclass(acl.Error, ValueError)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("U8", "uint8"),
        ("s16", "int16"),
        ("F16", "float16"),
        ("f32", "float32"),
        ("u8", "uint8"),
        ("<u8", "uint64"),
        ("B", "uint8"),
        ("b", "int8"),
        ("H", "uint16"),
        ("Q", "uint64"),
    ],
)
def test_a_type_may_have_its_data_types_name(name, dtype):
    assert acl.TensorInfo(2, name).dtype == acl.cast(np.ones(2), name).dtype == dtype


def test_an_error_names_only_what_the_user_called():
    with pytest.raises(acl.Error, match=r"^TensorInfo: the type QASYMM8 needs"):
        acl.TensorInfo(2, "qasymm8")
    with pytest.raises(acl.Error, match=r"^PoolingLayerInfo: size"):
        acl.PoolingLayerInfo("max", 0)
    with pytest.raises(acl.Error, match=r"^max_pool2d: size"):
        acl.max_pool2d(np.ones((2, 2)), 0)
