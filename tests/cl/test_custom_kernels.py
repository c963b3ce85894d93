"""The kernel writer's features, compiled and run. A program takes long to compile, so each kernel holds many."""

import math
import operator
import runpy
import sys
from pathlib import Path

import numpy as np
import pyopencl
import pytest
from PIL import Image

import acl
from acl import ckw, cl
from acl.ckw import TensorInfo, TensorSampler, TileInfo
from support import assert_same
from support.data import random_array

PLAIN = TensorSampler()


class Bench:
    """A kernel of one work-item, with arrays to read and tiles to look at afterwards."""

    def __init__(self):
        self.w, self.values, self.expected = ckw.KernelWriter(), {}, []

    def tensor(self, array, static=False):
        name = f"tensor{len(self.values)}"
        self.values[name] = cl.Tensor(array)
        shape = array.shape[::-1] if static else (-1,) * 5
        return self.w.declare_tensor_argument(name, TensorInfo(array.dtype.name, shape))

    def tile(self, array):
        tile = self.w.declare_tile(f"tile{len(self.values)}", TileInfo(array.dtype.name, *array.shape))
        self.w.op_load(tile, self.tensor(array), PLAIN, 0)
        return tile

    def expect(self, tile, want, note="", tolerance=0):
        if tile.data_type is ckw.DataType.BOOL:
            tile = tile.cast("uint8")
        want = np.broadcast_to(np.asarray(want).astype(tile.data_type.value), (tile.height, tile.width))
        tensor = self.tensor(np.ones_like(want), static=True)
        self.w.op_store(tensor, tile, PLAIN, 0)
        self.expect_tensor(tensor, want, note, tolerance)

    def expect_tensor(self, tensor, want, note="", tolerance=0):
        self.expected.append((self.values[tensor.name], want, note, tolerance))

    def run(self, size=1, group=None):
        cl.launch(self.w.emit_kernel("bench", group), size, self.values)
        assert self.expected
        for tensor, want, note, tolerance in self.expected:
            if tolerance:
                np.testing.assert_allclose(tensor.numpy(), want, tolerance, err_msg=str(note))
            else:
                assert_same(tensor, want, str(note))


@pytest.fixture
def k():
    return Bench()


@pytest.mark.parametrize("width", [1, 4])
def test_float_operators(k, width):
    a, b = (np.abs(random_array(seed, (2, width), "float32")) + np.float32(0.5) for seed in (1, 2))
    x, y = k.tile(a), k.tile(b)
    for op in operator.add, operator.sub, operator.mul, operator.lt, operator.le, operator.gt, operator.ge:
        k.expect(op(x, y), op(a, b), op)
    for name in "exp", "expm1", "log", "log1p", "tanh", "sqrt", "rint", "floor":
        k.expect(getattr(ckw, name)(x), getattr(np, name)(a), name, 1e-6)
    for name in "erf", "erfc":
        k.expect(getattr(ckw, name)(x), np.vectorize(getattr(math, name))(a), name, 3e-6)
    for name in "minimum", "maximum", "copysign":
        k.expect(getattr(ckw, name)(x, 1 - y), getattr(np, name)(a, 1 - b), name)
    k.expect(2 / x % y, np.fmod(2 / a, b), tolerance=1e-4)
    k.expect(abs(-x) * y[0] + y[:, 0], a * b[0] + b[:, :1], "broadcast, and never fused")
    k.expect(ckw.fma(x, y, -(x * y)), a.astype("float64") * b - a * b, "fma")
    k.expect(ckw.where((x > y) | ~(x != x[0]), x, 7), np.where((a > b) | (a == a[0]), a, 7))
    k.expect(ckw.clamp(x, 0.75, 1.25), a.clip(0.75, 1.25))
    k.w.op_unary(x, "round", k.w.constant(-2.5, "fp32"))
    k.expect(x, -3)
    k.run()


@pytest.mark.parametrize(("dtype", "width"), [("int8", 1), ("uint8", 16), ("int16", 3), ("int64", 2)])
def test_integer_operators(k, dtype, width):
    a, b = (random_array(seed, (2, width), dtype) for seed in (3, 4))
    x, y, limits = k.tile(a), k.tile(b), np.iinfo(dtype)
    exact, other = a.astype(object), b.astype(object)
    for op in operator.and_, operator.or_, operator.xor, operator.eq, operator.ne, operator.lt:
        k.expect(op(x, y), op(a, b), op)
    k.expect(~x >> 3, ~a >> 3)
    k.expect((x & 7) << (limits.bits + 2), (a & 7) << 2, "a shift counts modulo the element's bits")
    k.expect(x / 7, (a - np.fmod(a, 7)) // 7)
    k.expect(x % 7, np.fmod(a, 7))
    k.expect(ckw.add_sat(x, y), (exact + other).clip(limits.min, limits.max))
    k.expect(ckw.sub_sat(x, y), (exact - other).clip(limits.min, limits.max))
    k.expect(ckw.mul_hi(x, y), exact * other >> limits.bits)
    k.expect(ckw.where((x > 0) & (y[0, 0] != 5), x, limits.min), np.where((a > 0) & (b[0, 0] != 5), a, limits.min))
    k.expect(x.cast("bool") ^ (x > 0), a < 0)
    k.run()


def test_casts_and_views(k):
    a = np.array([[-300.7, -2.5, 1.5, 300.7]], "float32")
    x = k.tile(a)
    k.expect(x.cast("int32"), [-300, -2, 1, 300])
    k.expect(x.cast("int8", "saturate", nearest=True), [-128, -2, 2, 127])
    k.expect(x.cast("int32").cast("uint8"), [212, 254, 1, 44])
    k.expect(x.bitcast("uint8"), a.view("uint8"))
    k.expect(ckw.concatenate([x[0, 1::2], x[0, 0]]), [-2.5, 300.7, -300.7])
    b = np.arange(64, dtype="int32").reshape(4, 16)
    y = k.tile(b)
    y[1:] = y[:-1]
    y[1:, 8:][1:, 2:5] += k.w.constant([[100], [200]], "int32")
    want = b[[0, 0, 1, 2]]
    want[2:, 10:13] += [[100], [200]]
    k.expect(y, want)
    k.run()


def test_matrix_products_accumulate(k):
    for dtype in "float32", "int32":
        a, b = np.arange(6, dtype=dtype).reshape(2, 3), np.arange(12, dtype=dtype).reshape(3, 4) - 5
        for left, right in ("nt", "nt"), ("nt", "t"), ("t", "nt"), ("t", "t"):
            total = k.w.declare_tile(f"{dtype}{left}_{right}", TileInfo(dtype, 2, 4), 1)
            first, second = k.tile(a.T if left == "t" else a), k.tile(b.T if right == "t" else b)
            k.w.op_binary(total, f"matmul_{left}_{right}", first, second)
            k.expect(total, a @ b + 1)
    k.run()


def test_control_flow_and_local_memory(k):
    w, out = k.w, k.tensor(np.zeros(16, "int32"))
    shared = w.declare_array("shared", "int32", 8, local=True)
    i, value = w.global_id(0), w.declare_tile("value", TileInfo("int32"), 0)
    with w.op_if(i, "<", 2):
        value[:] = -1
    with w.op_else_if(i % 3 == 0), w.op_range(9, 0, -2) as odd:
        value += odd
    with w.op_else(), w.op_for_loop(value, "<", i, value, "+=", 5):
        w.op_comment("*/ Rounds up to a multiple of 5 /*")
    shared.store(w.local_id(0), value + w.group_id(0) * 100)
    w.op_barrier()
    with w.op_if(i == 15):
        w.op_return()
    w.op_store(out, shared.load(7 - w.local_id(0)), PLAIN, i)
    values = [(-1 if n < 2 else 25 if n % 3 == 0 else -(-n // 5) * 5) + n // 8 * 100 for n in range(16)]
    k.expect_tensor(out, np.array([*values[7::-1], *values[:8:-1], 0], "int32"))
    k.run(16, (8,))


def test_every_component_reaches_the_kernel(k):
    array = np.zeros((2, 3, 4, 5, 6), "int16")
    tensor = k.tensor(array)
    k.values[tensor.name] = k.values[tensor.name].array[1:, :, 1:]
    wanted = [array.strides[0] + array.strides[2], *array.strides[::-1], 6, 5, 3, 3, 1, 15, 9, 45]
    for component, want in zip(ckw.TensorComponentType, wanted, strict=True):
        k.expect(tensor.component(component), want, component)
    k.run()


def test_address_modes(k):
    w, array = k.w, np.arange(2 * 3 * 5 * 8, dtype="int32").reshape(2, 3, 5, 8)
    tensor = k.tensor(array)

    def loaded(load, sampler, *position, **dilations):
        w.new_id_space()
        tile = w.declare_tile("tile", TileInfo("int32", 3, 4), -1)
        load(tile, tensor, sampler, *position, **dilations)
        return tile

    k.expect(loaded(w.op_load, PLAIN, 3, 1, 2, 1), array[1, 2, 1:4, 3:7])
    k.expect(
        loaded(w.op_load, TensorSampler(format="dim0_dim1xdim2_1"), 0, 4, 0, 1), array.reshape(2, 15, 8)[1, 4:7, :4]
    )
    k.expect(loaded(w.op_load_dilated, TensorSampler(aligned=True), 4, dilation_y=2), array[0, 0, ::2, 4:])
    clamping = TensorSampler(address_mode_y="clamp_to_border_max_only")
    k.expect(loaded(w.op_load, clamping, 0, 3), [*array[0, 0, 3:, :4], [0] * 4])
    skipping, rows = TensorSampler(address_mode_y="skip_less_than_zero"), w.constant([[4], [-1], [2]], "int32")
    k.expect(loaded(w.op_load_indirect, skipping, 0, rows), [array[0, 0, 4, :4], [-1] * 4, array[0, 0, 2, :4]])

    out, want = k.tensor(np.zeros((2, 4, 4), "int32")), np.zeros((2, 4, 4), "int32")
    w.op_store_dilated(out, w.constant([[1, 2], [3, 4], [5, 6]], "int32"), clamping, 1, 1, dilation_y=2)
    want[0, 1::2, 1:3] = [[1, 2], [3, 4]]
    k.expect_tensor(out, want)
    k.run()


def test_leftovers_touch_each_column_once(k):
    sampler, block = TensorSampler(address_mode_x="overlapping_min"), k.w.global_id(0)
    for columns in 33, 37, 39, 46, 47, 48:
        array = np.arange(2 * columns, dtype="uint8").reshape(2, columns)
        tensor, tile = k.tensor(array, static=True), k.w.declare_tile(f"of{columns}", TileInfo("uint8", 2, 16), 0)
        k.w.op_load(tile, tensor, sampler, x := tensor.block_start(block, 16))
        k.w.op_store(tensor, tile + 1, sampler, x)
        k.expect_tensor(tensor, array + 1, columns)
    k.run(3)


def test_float16_goes_through_float32_tiles(k):
    array = random_array(5, (2, 8), "float16")
    for width, sampler in (1, PLAIN), (3, PLAIN), (8, TensorSampler(aligned=True)):
        tensor, tile = k.tensor(array), k.w.declare_tile(f"of{width}", TileInfo("fp32", 2, width))
        k.w.op_load(tile, tensor, sampler, 0)
        k.w.op_store(tensor, tile * 3, sampler, 0)
        k.expect_tensor(tensor, np.where(np.arange(8) < width, array * 3, array))
    k.run()


def test_images():
    queue, flags = cl.default_queue(), pyopencl.mem_flags
    pixels = random_array(6, (2, 3, 2, 8), "float32")
    form = pyopencl.ImageFormat(pyopencl.channel_order.RGBA, pyopencl.channel_type.FLOAT)
    given = pyopencl.create_image(queue.context, flags.READ_ONLY | flags.COPY_HOST_PTR, form, (2, 12), hostbuf=pixels)
    made = pyopencl.create_image(queue.context, flags.WRITE_ONLY, form, (2, 2))
    w = ckw.KernelWriter()
    source = w.declare_tensor_argument("source", TensorInfo("fp32", (8, 2, 3, 2), id=0))
    target = w.declare_tensor_argument("target", TensorInfo("fp32", id=1))
    tile, x = w.declare_tile("tile", TileInfo("fp32", 2, 4)), w.global_id(0) * 4
    w.op_load(tile, source, TensorSampler("read_only", address_mode_y="clamp_to_border_max_only"), x, 1, 1, 1)
    w.op_store(target, tile + 1, TensorSampler("write_only"), x)
    cl.launch(w.emit_kernel("images"), 2, {0: given, 1: made})
    result = np.empty((2, 8), "float32")
    pyopencl.enqueue_copy(queue, result, made, origin=(0, 0), region=(2, 2))
    assert_same(result, np.stack([pixels[1, 1, 1] + 1, np.ones(8, "float32")]))


def test_print_writes_its_prefix_as_text(capfd):
    w, prefix = ckw.KernelWriter(), '%s"); \\ ??/ é\n'
    w.op_print(prefix, [w.declare_tile("t", TileInfo("int8", 2, 2), -3), w.constant(1.5, "fp32")])
    cl.launch(w.emit_kernel("printing"), 1, {})
    cl.default_queue().finish()
    assert capfd.readouterr().out == prefix + "G0__t = [[-3, -3], [-3, -3]]\nconstant = 1.5\n"


def copying_kernel():
    w = ckw.KernelWriter()
    tensor, tile = w.declare_tensor_argument("x", TensorInfo("int32", (4, -1))), w.declare_tile("t", TileInfo("int32"))
    w.op_load(tile, tensor, PLAIN, w.declare_scalar_argument("at", "int32"))
    return w.emit_kernel("copying", (2,))


@pytest.mark.parametrize(
    ("message", "size", "values"),
    [
        ("must have 'at'", 2, lambda x: {"x": x}),
        ("not a value of type INT32", 2, lambda x: {"x": x, "at": 2**31}),
        ("multiple of the kernel's work-group", 3, lambda x: {"x": x, "at": 0}),
        ("one to three extents", (2, 1, 1, 1), lambda x: {"x": x, "at": 0}),
        ("acl.cl.Tensor or a pyopencl array", 2, lambda x: {"x": x.numpy(), "at": 0}),
        ("x must be int32", 2, lambda x: {"x": x.array.view("float32"), "at": 0}),
        ("x must be int32", 2, lambda x: {"x": x.array[:, :2], "at": 0}),
        ("add_offset", 2, lambda x: {"x": x.array[1:], "at": 0}),
        ("contiguous along its last axis", 2, lambda x: {"x": x.array.T, "at": 0}),
    ],
)
def test_launch_checks_its_values(message, size, values):
    with pytest.raises(acl.Error, match=f"launch: .*{message}"):
        cl.launch(copying_kernel(), size, values(cl.Tensor(np.zeros((4, 4), "int32"))))


def test_the_example(tmp_path, monkeypatch):
    gray = random_array(7, (9, 13), "uint8")
    Image.fromarray(gray).save(tmp_path / "given.png")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "edges.png"), "--picture", str(tmp_path / "given.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "custom_kernel.py"), run_name="__main__")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(gray, 1, "edge"), (3, 3))
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    want = np.hypot((windows * sobel).sum((2, 3)), (windows * sobel.T).sum((2, 3))) / 2
    assert np.abs(np.asarray(Image.open(tmp_path / "edges.png")) - want.clip(0, 255)).max() <= 0.501
