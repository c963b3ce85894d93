"""What the writer writes. tests/cl/test_custom_kernels.py compiles and runs the same features."""

import re
import sys
from pathlib import Path

import pytest

from acl import ckw
from acl.ckw import TensorInfo, TensorSampler, TileInfo

COMPONENTS = {
    "offset_first_element_in_bytes": ("_offset_first_element", 0x01000000),
    **{f"stride{n}": (f"_stride{n}", 0x02000001 + n) for n in range(5)},
    **{f"dim{n}": (f"_dim{n}", 0x04000001 + n) for n in range(5)},
    "dim1_dim2": ("_dim1xdim2", 0x08000032),
    "dim2_dim3": ("_dim2xdim3", 0x08000043),
    "dim1_dim2_dim3": ("_dim1xdim2xdim3", 0x08000432),
}


@pytest.fixture
def w():
    return ckw.KernelWriter()


def body(writer):
    source = writer.emit_kernel("k").source_code
    return [line.strip() for line in source[source.index("\n{\n") + 3 : -2].splitlines()]


def test_it_needs_only_the_standard_library():
    sources = "".join(path.read_text() for path in Path(ckw.__file__).parent.glob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) ([\w.]+)", sources, re.MULTILINE))
    outside = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {name for name in outside if not name.startswith("acl.ckw")} == {"acl.core.errors"}


def test_a_tile_is_a_variable_per_row(w):
    w.declare_tile("one", TileInfo("fp32"))
    w.declare_tile("row", TileInfo(ckw.DataType.UINT8, 16))
    w.declare_tile("acc", TileInfo("int32", 2, 3), 7)
    assert body(w) == [
        "float G0__one;",
        "uchar16 G0__row;",
        "int3 G0__acc__0 = ((int3)(7));",
        "int3 G0__acc__1 = ((int3)(7));",
    ]


def test_a_view_of_a_view_adds_the_origin_once(w):
    tile = w.declare_tile("t", TileInfo("int32", 4, 16))
    view = tile[1:, 4:12][1:, 4:7]
    assert view.info == TileInfo("int32", 2, 3)
    view.row(1)[:] = tile.scalar(0, 15)
    assert body(w)[-1] == "G0__t__3.s89A = (int3)G0__t__0.sF;"


@pytest.mark.parametrize(
    ("values", "data_type", "text"),
    [
        (1, "int32", "((int)(1))"),
        ([1, -2], "int8", "((char2)(1, -2))"),
        (1.5, "fp32", "((float)(1.500000000e+00f))"),
        (0.1, "fp64", "((double)(1.0000000000000001e-01))"),
        (float("-inf"), "fp32", "((float)(-INFINITY))"),
        (True, "bool", "((bool)(1))"),
        (2**64 - 1, "uint64", "((ulong)(18446744073709551615UL))"),
    ],
)
def test_a_constant_is_a_literal(w, values, data_type, text):
    constant = w.declare_constant_tile(ckw.ConstantData(values, data_type))
    assert body(w) == []
    w.op_assign(w.declare_tile("t", constant.info), constant)
    assert body(w)[-1] == f"G0__t = {text};"


def test_there_are_fourteen_components():
    assert sorted(member.value for member in ckw.TensorComponentType) == sorted(v for _, v in COMPONENTS.values())


@pytest.mark.parametrize("accessor", COMPONENTS)
def test_a_component_becomes_one_argument_on_first_use(w, accessor):
    suffix, value = COMPONENTS[accessor]
    tensor = w.declare_tensor_argument("src", TensorInfo("fp32", id=3))
    assert w.emit_kernel("k").arguments == ()
    tile = getattr(tensor, accessor)()
    assert tile is getattr(tensor, accessor)()
    assert tile.info == TileInfo("int32")
    kernel = w.emit_kernel("k")
    (argument,) = kernel.arguments
    assert (argument.type, argument.id) == (ckw.ArgumentType.TENSOR_COMPONENT, 3)
    assert argument.tensor_component_type.value == value
    assert f"(\n    int G0__src{suffix})" in kernel.source_code


def test_static_extents_are_literals_and_the_rest_arguments(w):
    tensor = w.declare_tensor_argument("src", TensorInfo("fp32", (8, 4, 6, -1)))
    out = w.declare_tile("out", TileInfo("int32"))
    for component in ("dim1xdim2", "dim4", "dim2xdim3", "stride1"):
        out[:] = tensor.component(component)
    values = [line.split(" = ")[1] for line in body(w)[1:]]
    assert values == ["((int)(24));", "((int)(1));", "G0__src_dim2xdim3;", "G0__src_stride1;"]
    assert len(w.emit_kernel("k").arguments) == 2


def test_arguments_go_by_declaration_then_storages_first_then_first_use(w):
    scale = w.declare_scalar_argument("scale", "fp32")
    first, _, second = (w.declare_tensor_argument(name, TensorInfo("fp32")) for name in ("b", "unused", "a"))
    second.dim1(), second.dim0(), first.stride4()
    tile = w.declare_tile("t", TileInfo("fp32", 4))
    w.op_load(tile, second, TensorSampler("read_only"), 0)
    w.op_store(first, tile * scale, TensorSampler(), 1, 2, 3, 4)
    kernel = w.emit_kernel("k")
    assert [argument.declaration for argument in kernel.arguments] == [
        "__global uchar* G0__b_ptr",
        *(f"int G0__b_stride{n}" for n in (4, 1, 2, 3)),  # no extent that the text doesn't use
        "__read_only image2d_t G0__a_img2d",
        "int G0__a_dim1",
        "int G0__a_dim0",
        "float G0__scale",
    ]
    assert ",\n    ".join(argument.declaration for argument in kernel.arguments) in kernel.source_code


def test_each_block_has_its_own_id_space(w):
    x = w.declare_tile("x", TileInfo("int32"))
    with w.op_if(x, "<", 1):
        w.declare_tile("x", TileInfo("int32"))
    with w.op_else_if(x, ckw.BinaryOp.EQUAL, 2):
        w.op_return()
    with w.op_else(), w.op_for_loop(x, "<=", 9, x, "+=", 2):
        assert w.id_space == 4
    assert (w.id_space, w.new_id_space(), w.id_space) == (0, 5, 5)
    w.declare_tile("x", TileInfo("int32"))
    assert body(w) == [
        "int G0__x;",
        *("if (G0__x < ((int)(1))) {", "int G1__x;", "}"),
        *("else if (G0__x == ((int)(2))) {", "return;", "}"),
        *("else {", "for (; G0__x <= ((int)(9)); G0__x += ((int)(2))) {", "}", "}"),
        "int G5__x;",
    ]


@pytest.mark.parametrize(
    ("leftover", "parts"),
    [(5, ["s0123", "s4"]), (7, ["s0123", "s456"]), (12, ["s01234567", "s89AB"]), (15, ["s01234567", "s89AB", "sCDE"])],
)
def test_leftovers_are_cut_into_legal_widths(w, leftover, parts):
    tensor = w.declare_tensor_argument("src", TensorInfo("uint8", (16 + leftover,)))
    tile = w.declare_tile("t", TileInfo("uint8", 16))
    w.op_load(tile, tensor, TensorSampler(address_mode_x="OverlappingMin"), w.global_id(0))
    lines = body(w)
    assert [line.split(" = ")[0] for line in lines[lines.index("else {") + 1 : -1]] == [f"G0__t.{p}" for p in parts]


def test_a_clamped_store_leaves_its_tile_alone(w):
    tensor = w.declare_tensor_argument("dst", TensorInfo("int32"))
    tile = w.declare_tile("t", TileInfo("int32", 2, 4))
    w.op_store(tensor, tile, TensorSampler(address_mode_y="clamp_to_border_max_only"), 0, 5)
    assert not any(line.startswith(("else", "G0__t")) for line in body(w))


def test_half_images_and_tiles_are_spelled_as_half(w):
    source, target = (w.declare_tensor_argument(name, TensorInfo("fp16")) for name in "ab")
    tile = w.declare_tile("t", TileInfo("fp16", 4))
    w.op_load(tile, source, TensorSampler("read_only"), 0)
    w.op_store(target, tile, TensorSampler("write_only"), 0)
    declaration, load, store = body(w)
    assert (declaration, load[:20], store[:13]) == ("half4 G0__t;", "G0__t = read_imageh(", "write_imageh(")
    assert ckw.DataType.FP16 in w.emit_kernel("k").data_types


def test_print_escapes_its_prefix(w):
    w.op_print('%s"); evil(); //\n??/', [w.declare_tile("t", TileInfo("int8", 2, 2))])
    values = ", ".join(f"(long)G0__t__{row}.s{column}" for row in (0, 1) for column in (0, 1))
    assert body(w)[-1] == rf'printf("%%s\042); evil(); //\012\077\077/G0__t = [[%ld, %ld], [%ld, %ld]]\n", {values});'


def test_raw_code_is_recorded_and_a_comment_is_not_code(w):
    w.op_comment("*/ evil(); /*")
    assert not w.emit_kernel("k").uses_raw_code
    w.op_write_raw_code("mem_fence(0);")
    assert w.emit_kernel("k").uses_raw_code
    assert body(w) == ["// */ evil(); /*", "mem_fence(0);"]
