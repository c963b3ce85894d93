"""Every rule is checked at the call that breaks it, and that call writes nothing."""

from types import SimpleNamespace

import pytest

import acl
from acl import ckw
from acl.ckw import ConstantData, TensorInfo, TensorSampler, TileInfo

BUFFER = TensorSampler()
IMAGE = TensorSampler("read_only")


@pytest.fixture
def k():
    w = ckw.KernelWriter()
    shapes = {"f": ("fp32", 2, 4), "g": ("fp32", 3, 4), "pair": ("fp32", 2), "i": ("int32",), "v": ("int32", 4)}
    tiles = {name: w.declare_tile(name, TileInfo(*shape)) for name, shape in shapes.items()}
    tiles["truth"] = tiles["v"] > 0
    src = w.declare_tensor_argument("src", TensorInfo("fp32", id=0))
    src.dim0()
    with w.op_range(0, 2):
        ended = w.declare_tile("ended", TileInfo("int32"))
    other = ckw.KernelWriter()
    foreign = other.declare_tile("i", TileInfo("int32"))
    foreign_tensor = other.declare_tensor_argument("src", TensorInfo("fp32"))
    return SimpleNamespace(w=w, src=src, ended=ended, foreign=foreign, foreign_tensor=foreign_tensor, **tiles)


BROKEN = [
    ("vectors have", lambda k: TileInfo("fp32", 5)),
    ("height", lambda k: TileInfo("fp32", 0, 4)),
    ("height", lambda k: TileInfo("fp32", 10**9, 4)),
    ("data_type", lambda k: TileInfo("unknown")),
    ("equal length", lambda k: ConstantData([[1, 2], [3]], "int32")),
    ("length of a row", lambda k: ConstantData([], "int32")),
    ("not a value", lambda k: ConstantData(256, "uint8")),
    ("not a value", lambda k: ConstantData(-1, "uint32")),
    ("not a value", lambda k: ConstantData(1.5, "int32")),
    ("not a value", lambda k: ConstantData(1e39, "fp32")),
    ("not a value", lambda k: ConstantData(10**400, "fp64")),
    ("not a value", lambda k: ConstantData("1); evil(", "fp32")),
    ("not a value", lambda k: ConstantData(2, "bool")),
    ("up to 5", lambda k: TensorInfo("fp32", (1,) * 6)),
    ("an extent", lambda k: TensorInfo("fp32", (-2,))),
    ("address_mode_y", lambda k: TensorSampler(address_mode_y="overlapping_min")),
    ("address_mode_z", lambda k: TensorSampler(address_mode_z="unknown")),
    ("for buffers", lambda k: TensorSampler("read_only", address_mode_x="overlapping_min")),
    ("component", lambda k: k.src.component("unknown")),
    ("component", lambda k: k.src.component(0)),
    ("DIM1xDIM2", lambda k: k.w.declare_tensor_argument("big", TensorInfo("int8", (1, 2**16, 2**16))).dim1_dim2()),
    ("already declared", lambda k: k.w.declare_tile("f", TileInfo("int32"))),
    ("already declared", lambda k: k.w.declare_tile("f__1", TileInfo("int32"))),
    ("already declared", lambda k: k.w.declare_tile("src_dim3", TileInfo("int32"))),
    ("already declared", lambda k: k.w.declare_tensor_argument("src", TensorInfo("fp32"))),
    ("another tensor", lambda k: k.w.declare_tensor_argument("dst", TensorInfo("fp32", id=0))),
    ("row", lambda k: k.f.row(2)),
    ("column", lambda k: k.f[1:, 2:].scalar(0, 2)),
    ("an end", lambda k: k.f[0, 2:6]),
    ("at least one", lambda k: k.f[1:1]),
    ("another writer", lambda k: k.i + k.foreign),
    ("has ended", lambda k: k.i + k.ended),
    ("can't be written", lambda k: k.w.op_assign(k.w.constant(1, "int32"), k.i)),
    ("can't be written", lambda k: k.w.op_assign(k.src.dim0(), k.i)),
    ("cast it", lambda k: k.w.op_assign(k.f, k.v)),
    ("cast it", lambda k: k.w.op_binary(k.f, "+", k.v, k.v)),
    ("cast it", lambda k: k.w.op_binary(k.v, "<", k.v, k.v)),
    ("share a type", lambda k: k.f * k.v),
    ("not a value", lambda k: k.v * 0.5),
    ("broadcast", lambda k: k.f + k.g),
    ("broadcast", lambda k: k.w.op_assign(k.f, k.pair)),
    ("takes floats", lambda k: ckw.exp(k.v)),
    ("takes integers", lambda k: k.f ^ k.f),
    ("takes BOOL", lambda k: k.w.op_unary(k.v, "!", k.v)),
    ("takes numbers", lambda k: k.truth + k.truth),
    ("condition of SELECT", lambda k: ckw.where(k.v, k.v, k.v)),
    ("type is unknown", lambda k: ckw.where(k.truth, 1, 2)),
    ("only integers saturate", lambda k: k.v.cast("fp32", "saturate")),
    ("can't be read as", lambda k: k.i.bitcast("int64")),
    ("vectors have", lambda k: ckw.concatenate([k.v, k.i])),
    ("shapes", lambda k: k.w.op_binary(k.pair, "matmul_nt_t", k.f, k.g)),
    ("also an operand", lambda k: k.w.op_binary(k.f, "matmul_nt_t", k.f, k.g)),
    ("op_if", lambda k: k.w.op_if(k.truth)),
    ("scalars", lambda k: k.w.op_if(k.v, "<", 1)),
    ("comparison", lambda k: k.w.op_if(k.i, "+", 1)),
    ("no value until", lambda k: bool(k.i)),
    ("directly follow", lambda k: k.w.op_else()),
    ("directly follow", lambda k: k.w.op_else_if(k.i, "<", 1)),
    ("share a type", lambda k: k.w.op_for_loop(k.i, "<", k.f[0, 0], k.i, "+=", 1)),
    ("can't be written", lambda k: k.w.op_for_loop(k.i, "<", 3, k.src.dim0(), "+=", 1)),
    ("step other than 0", lambda k: k.w.op_range(0, 3, 0)),
    ("dim", lambda k: k.w.op_get_global_id(k.i, 3)),
    ("scalar integer", lambda k: k.w.op_get_global_id(k.v, 0)),
    ("holds FP32", lambda k: k.w.op_load(k.v, k.src, BUFFER, 0)),
    ("another writer", lambda k: k.w.op_load(k.f, k.foreign_tensor, BUFFER, 0)),
    ("1 x 1 tile of integers", lambda k: k.w.op_load(k.f, k.src, BUFFER, k.v)),
    ("2 x 1 tile of integers", lambda k: k.w.op_load_indirect(k.f, k.src, BUFFER, 0, k.i)),
    ("constant 1", lambda k: k.w.op_load_dilated(k.f, k.src, BUFFER, 0, dilation_x=2)),
    ("static dim0", lambda k: k.w.op_load(k.f, k.src, TensorSampler(address_mode_x="overlapping_min"), 0)),
    ("rows of 4", lambda k: k.w.op_load(k.pair, k.src, IMAGE, 0)),
    ("WRITE_ONLY", lambda k: k.w.op_store(k.src, k.f, IMAGE, 0)),
    ("reserved", lambda k: k.w.emit_kernel("float4")),
    ("reserved", lambda k: k.w.emit_kernel("exp")),
    ("work_group_size", lambda k: k.w.emit_kernel("k", (0,))),
]


@pytest.mark.parametrize(("message", "call"), BROKEN)
def test_a_broken_rule_raises_and_writes_nothing(k, message, call):
    before = k.w.emit_kernel("k")
    with pytest.raises(acl.Error, match=message):
        call(k)
    assert k.w.emit_kernel("k") == before


@pytest.mark.parametrize("name", ["", "a b", "a;evil()", "a\n", "1a", "é", "a/*", "a" * 201, None, 3])
def test_a_name_is_only_an_identifier(k, name):
    for declare in (
        lambda: k.w.declare_tile(name, TileInfo("int32")),
        lambda: k.w.declare_tensor_argument(name, TensorInfo("int32")),
        lambda: k.w.declare_scalar_argument(name, "int32"),
        lambda: k.w.declare_array(name, "int32", 4),
        lambda: k.w.emit_kernel(name),
    ):
        with pytest.raises(acl.Error, match="name is"):
            declare()


@pytest.mark.parametrize("text", ["a\nevil();", "a\revil();", "a\\", "a\\  ", "a??/", "a\0", "a\u2028b", "\ud800", 3])
def test_a_comment_stays_on_its_line(k, text):
    with pytest.raises(acl.Error, match="op_comment"):
        k.w.op_comment(text)


def test_a_statement_parts_an_else_from_its_if(k):
    with k.w.op_if(k.i > 0):
        pass
    k.i += 1
    with pytest.raises(acl.Error, match="directly follow"):
        k.w.op_else()


def test_rules_inside_a_block(k):
    with k.w.op_if(k.i > 0):
        with pytest.raises(acl.Error, match="still open"):
            k.w.emit_kernel("k")
        with pytest.raises(acl.Error, match="outside every block"):
            k.w.declare_array("shared", "int32", 4, local=True)


def test_an_image_is_read_or_written_but_not_both(k):
    k.w.op_load(k.f, k.src, IMAGE, 0)
    with pytest.raises(acl.Error, match="both read and write"):
        k.w.op_store(k.src, k.f, TensorSampler("write_only"), 0)


@pytest.mark.parametrize(("index", "width"), [(8, 1), (-1, 1), (2, 4), (0, 3), (0, 16)])
def test_an_array_checks_the_indices_that_it_knows(k, index, width):
    with pytest.raises(acl.Error, match=r"Array\.load"):
        k.w.declare_array("a", "int32", 8).load(index, width)
