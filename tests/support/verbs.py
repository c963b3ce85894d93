"""Each verb of the SIMD vocabulary as a line of C, beside its meaning in NumPy.

The C sees the vectors `a`, `b` and `c`, the lane `L`, a number `n`, and random bytes as `memory` and as the vectors
`rows`. `STORED(i, statement)` is vector i of the zeroed `buffer` after the statement. A reference gets what it names of
`a`, `b` and `c`, as arrays of shape (vectors, lanes), and of `n`, `memory`, `lanes` and the lane's `dtype`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

DTYPES = {f"{sign}{bits}": f"{kind}int{bits}" for bits in (8, 16, 32, 64) for sign, kind in (("U", "u"), ("S", ""))}
INTEGERS = list(DTYPES)
DTYPES = {lane: np.dtype(name) for lane, name in (DTYPES | {f"F{n}": f"float{n}" for n in (16, 32, 64)}).items()}
ALL, FLOATS = list(DTYPES), ["F32", "F64"]
NUMBERS = INTEGERS + FLOATS
UP_TO_FOUR_BYTES = [lane for lane in ALL if DTYPES[lane].itemsize <= 4]
MEMORY_BYTES = 1024


class Verb(NamedTuple):
    """`reads` gives the inputs' type from the lane's, and `domain` brings them within the verb's contract."""

    code: str
    lanes: list[str]
    reference: Callable
    domain: Callable | None = None
    reads: Callable = lambda dtype: dtype
    numbers: Callable = lambda lanes, dtype: [0]
    refuses_others: bool = False


def resized(dtype, factor, kind=None):
    return np.dtype(f"{kind or dtype.kind}{int(dtype.itemsize * factor)}")


def bits(a):
    return a.view(resized(a.dtype, 1, "u"))


def mask(condition, like):
    return -condition.astype(resized(like.dtype, 1, "i"))


def saturated(exact, dtype):
    return np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def saturating(operation):
    def reference(a, b):
        return operation(a, b) if a.dtype.kind == "f" else saturated(operation(a.astype(object), b), a.dtype)

    return reference


def wide(a):
    return a.astype(np.int64)


def pair_sums(products, dtype):
    return (products[:, ::2] + products[:, 1::2]).astype(dtype)


def narrowed(a, b, dtype):
    both = np.hstack([a, b])
    return both.astype(dtype) if dtype.kind == "f" else saturated(both, dtype)


def narrowing_source(dtype):
    return resized(dtype, 2, "f" if dtype.kind == "f" else "i")


def interleaved(a, b, half):
    return np.hsplit(np.stack([a, b], -1).reshape(len(a), -1), 2)[half]


def in_blocks(reference):
    """The same within each 16 bytes."""

    def blockwise(a, b, dtype):
        return reference(*(each.reshape(-1, 16 // a.itemsize) for each in (a, b)), dtype).reshape(len(a), -1)

    return blockwise


def halves_gathered(indices):
    return np.concatenate([indices[::2], indices[1::2]])


def blocks_at(memory, offsets):
    return np.concatenate([memory[offset : offset + 16] for offset in offsets])


def first(a, count):
    return np.where(np.arange(a.shape[1]) < count, a, 0).astype(a.dtype)


def shuffled(a, b):
    picked = np.take_along_axis(a.reshape(-1, 16), b.reshape(-1, 16) % 16, 1).reshape(a.shape)
    return np.where(b < 128, picked, 0).astype(np.uint8)


def transposed_row(memory, a, n):
    side = 16 // a.itemsize
    square = memory[: side * a[0].nbytes].view(a.dtype).reshape(side, -1, side)
    return square[:, :, n].T.ravel()


def one_lane(value, dtype, lanes):
    return np.full(lanes, value).astype(dtype)


def without_nan(*arrays):
    return [np.where(each == each, each, 1).astype(each.dtype) for each in arrays]


def within(limit):
    return lambda a, b, c: (np.clip(*without_nan(a), -limit, limit), b, c)


def no_nan_in_first(a, b, c):
    return *without_nan(a), b, c


def shift_counts(a, b, c):
    return a, (bits(b) % (8 * a.itemsize)).astype(a.dtype), c


def exact_products(a, b, c):
    """Small whole numbers, for which it doesn't matter whether the product is rounded."""
    return [(bits(each) % 2001).astype(each.dtype) - 1000 for each in (a, b, c)]


def masks_first(a, b, c):
    is_set = bits(a) % 16 == 3
    is_set[:8] = False
    return mask(is_set, a).view(a.dtype), b, c


def some_lane_set(a, b, c):
    a = masks_first(a, b, c)[0]
    bits(a)[:, -1] = np.iinfo(bits(a).dtype).max
    return a, b, c


def every_count(lanes, dtype):
    return range(lanes + 1)


def every_shift(lanes, dtype):
    return range(8 * dtype.itemsize)


def lanes_of_block(lanes, dtype):
    return range(16 // dtype.itemsize)


def only(code, lanes, reference, *others, **options):
    """A verb for which any other lane is a compile error."""
    return Verb(code, lanes, reference, *others, **options, refuses_others=True)


def in_each(values, lanes):
    """A number per vector, as S64 in its lanes."""
    return np.repeat(np.asarray(values).astype(np.int64).reshape(-1, 1), lanes, 1)


def number_of(code, lanes, reference, domain=None):
    return Verb(f"v_splat(S64, {code})", lanes, lambda a: in_each(reference(a), a[0].nbytes // 8), domain)


def lane_number(dtype):
    return list(DTYPES.values()).index(dtype)


LANE_TYPES = [
    number_of("v_lanes(L)", ALL, lambda a: a.shape[1]),
    number_of("lane_bytes(L)", ALL, lambda a: a.itemsize),
    number_of("lane_is_float(L)", ALL, lambda a: a.dtype.kind == "f"),
    number_of("lane_is_signed(L)", ALL, lambda a: a.dtype.kind == "i"),
    number_of("lane_unsigned(L)", ALL, lambda a: lane_number(resized(a.dtype, 1, "u"))),
    number_of("lane_signed(L)", ALL, lambda a: lane_number(resized(a.dtype, 1, "i"))),
    number_of("lane_lowest(L)", INTEGERS, lambda a: np.iinfo(a.dtype).min),
    number_of("lane_highest(L)", INTEGERS, lambda a: a.dtype.type(np.iinfo(a.dtype).max)),
]


def converting_loads():
    for stored, source in DTYPES.items():
        if source.kind != "f":
            lanes = [lane for lane in INTEGERS if DTYPES[lane].itemsize >= source.itemsize]
            lanes += ["F32"] * (source.itemsize <= 2 or stored == "S32") + ["F64"] * (source.itemsize <= 4)
        else:
            lanes = [lane for lane in ("F16", *FLOATS) if DTYPES[lane].itemsize >= source.itemsize]

        def reference(memory, dtype, lanes, n, source=source):
            return first(memory.view(source)[None, :lanes], n).astype(dtype)

        yield only(f"v_load_as(L, {stored}, memory, n)", lanes, reference, numbers=every_count)
        yield Verb(f"v_load_as(L, {stored}, memory, v_lanes(L))", lanes, reference, numbers=lambda lanes, _: [lanes])


def converting_stores():
    pairs = {"U8": "S16 S32 S64", "S8": "S16 S32 S64", "U16": "S32 S64", "S16": "S32 S64", "S32": "S64"}
    for stored, lanes in (pairs | {"F16": "F32", "F32": "F64"}).items():

        def reference(a, n, target=DTYPES[stored]):
            values = a.astype(target) if target.kind == "f" else saturated(a, target)
            return np.pad(values[:, :n], ((0, 0), (0, a[0].nbytes // target.itemsize - n)))

        def fitting(a, b, c):
            return a.astype(np.int32).astype(a.dtype) if a.dtype == np.int64 else a, b, c

        code = f"STORED(0, v_store_as({stored}, L, buffer, a, n))"
        yield Verb(code, [stored, *lanes.split()], reference, fitting, numbers=every_count)


def interleaving():
    for count in (2, 3, 4):

        def plane(memory, dtype, lanes, n, count=count):
            return memory.view(dtype)[n::count][:lanes]

        def pixels(memory, dtype, lanes, n, count=count):
            return memory.view(dtype)[: count * lanes].reshape(count, lanes).T.reshape(count, lanes)[n]

        def each_plane(lanes, dtype, count=count):
            return range(count)

        code = f"(v_load_interleaved(L, {count}, memory, rows), rows[n])"
        yield only(code, UP_TO_FOUR_BYTES, plane, numbers=each_plane)
        code = f"STORED(n, v_store_interleaved(L, {count}, buffer, rows))"
        yield only(code, UP_TO_FOUR_BYTES, pixels, numbers=each_plane)
        if count == 3:
            yield Verb("(load_triples(memory, rows), rows[n])", ["U8"], plane, numbers=each_plane)
            code = "STORED(n, store_triples(buffer, NULL, rows[0], rows[1], rows[2]))"
            yield Verb(code, ["U8"], pixels, numbers=each_plane)

            def alternated_pixels(memory, dtype, lanes, n):
                halves = memory[: 3 * lanes].reshape(-1, 2, 8)
                return pixels(halves.transpose(0, 2, 1).ravel(), dtype, lanes, n, 3)

            yield Verb(code.replace("NULL", "ALTERNATE"), ["U8"], alternated_pixels, numbers=each_plane)


MEMORY = [
    Verb("STORED(0, v_store(buffer, v_load(memory + 3)))", ["U8"], lambda memory, lanes: memory[3 : 3 + lanes]),
    Verb(
        "v_load_first(memory, n)", ["U8"], lambda memory, lanes, n: first(memory[None, :lanes], n), numbers=every_count
    ),
    Verb("v_load_first(memory, 8)", ["U8"], lambda memory, lanes: first(memory[None, :lanes], 8)),
    Verb("STORED(0, v_store_first(buffer, a, n))", ["U8"], lambda a, n: first(a, n), numbers=every_count),
    Verb("STORED(0, v_store_first(buffer, a, 16))", ["U8"], lambda a: first(a, 16)),
    Verb(
        "STORED(0, copy_short(buffer, memory, n))",
        ["U8"],
        lambda memory, lanes, n: first(memory[None, :lanes], n),
        numbers=lambda lanes, dtype: range(min(lanes, 32) + 1),
    ),
    *converting_loads(),
    *converting_stores(),
    *interleaving(),
    Verb("v_repeat_block(memory)", ["U8"], lambda memory, lanes: np.tile(memory[:16], lanes // 16)),
    Verb("v_load_blocks(memory, 21)", ["U8"], lambda memory, lanes: blocks_at(memory, range(0, 84, 21))[:lanes]),
    Verb(
        "v_load_blocks_at(memory + 9, ((int32_t[]){40, -9, 7, 300}))",
        ["U8"],
        lambda memory, lanes: blocks_at(memory, (49, 0, 16, 309))[:lanes],
    ),
    Verb(
        "STORED(0, v_store_blocks(buffer + VEC_BYTES - 16, -16, a))",
        ["U8"],
        lambda a: a.reshape(len(a), -1, 16)[:, ::-1].reshape(a.shape),
    ),
    Verb(
        "v_gather(memory + 500, a)",
        ["S32"],
        lambda memory, a: memory[500 + a[..., None] + np.arange(4)].reshape(len(a), -1),
        lambda a, b, c: (a % 1000 - 500, b, c),
    ),
    Verb(
        "v_lookup(v_prepare_table((uint8_t[256]){0}, (const uint8_t *)memory), a)", ["U8"], lambda memory, a: memory[a]
    ),
    Verb("(v_prefetch(NULL), a)", ["U8"], lambda a: a),
]

CONSTANTS = [
    Verb("v_zero()", ["U8"], lambda a: a & 0),
    Verb("v_splat(L, -0x123456789)", ALL, lambda a, lanes: one_lane(-0x123456789, bits(a).dtype, lanes)),
    Verb("v_splat_f32(-0.0f)", ["F32"], lambda lanes: one_lane(-0.0, np.float32, lanes).view(np.uint32)),
    Verb("v_splat_f64(0.1)", ["F64"], lambda lanes: one_lane(0.1, np.float64, lanes)),
    Verb("v_broadcast(L, memory + 1)", ALL, lambda memory, a, lanes: np.tile(memory[1 : 1 + a.itemsize], lanes)),
    Verb("v_indices(L)", ALL, lambda a, lanes: np.arange(lanes, dtype=bits(a).dtype)),
    Verb("v_first_lanes(L, n)", ALL, lambda a, lanes, n: mask(np.arange(lanes) < n, a), numbers=every_count),
]

ARITHMETIC = [
    only("v_add(L, a, b)", NUMBERS, lambda a, b: a + b),
    only("v_sub(L, a, b)", NUMBERS, lambda a, b: a - b),
    only("v_mul(L, a, b)", NUMBERS, lambda a, b: a * b),
    only("v_add_sat(L, a, b)", NUMBERS, saturating(np.add)),
    only("v_sub_sat(L, a, b)", NUMBERS, saturating(np.subtract)),
    only("v_abs(L, a)", NUMBERS, lambda a: np.abs(a)),
    only("v_min(L, a, b)", NUMBERS, lambda a, b: np.minimum(a, b), no_nan_in_first),
    only("v_max(L, a, b)", NUMBERS, lambda a, b: np.maximum(a, b), no_nan_in_first),
    only("v_minimum(L, a, b)", NUMBERS, lambda a, b: np.minimum(a, b)),
    only("v_maximum(L, a, b)", NUMBERS, lambda a, b: np.maximum(a, b)),
    only(
        "v_clamp(L, a, b, c)",
        NUMBERS,
        lambda a, b, c: np.clip(a, b, c),
        lambda a, b, c: (a, *np.sort(without_nan(b, c), 0)),
    ),
    only("v_average(L, a, b)", ["U8", "U16"], lambda a, b: ((wide(a) + b + 1) >> 1).astype(a.dtype)),
    only("v_mul_high(L, a, b)", ["U16", "S16"], lambda a, b: (wide(a) * b >> 16).astype(a.dtype)),
    Verb("v_mul_q15(a, b)", ["S16"], lambda a, b: ((wide(a) * b + 2**14) >> 15).astype(a.dtype), within(32767)),
    only("v_mul_even(L, a, b)", ["U32", "S32"], lambda a, b: (a.astype(resized(a.dtype, 2)) * b)[:, ::2]),
    Verb("v_dot_pairs(a, b)", ["S16"], lambda a, b: pair_sums(wide(a) * b, np.int32)),
    Verb("v_dot_byte_pairs(b, a)", ["S8"], lambda a, b: pair_sums(wide(a) * bits(b), np.int16), within(64)),
    Verb("v_sum_octets(a)", ["U8"], lambda a: a.reshape(len(a), -1, 8).sum(2, np.uint64)),
    only("v_div(L, a, b)", FLOATS, lambda a, b: a / b),
    only("v_fma(L, a, b, c)", FLOATS, lambda a, b, c: a * b + c, exact_products),
    only("v_sqrt(L, a)", FLOATS, lambda a: np.sqrt(a)),
    only("v_round(L, a)", FLOATS, lambda a: np.rint(a)),
    only("v_floor(L, a)", FLOATS, lambda a: np.floor(a)),
    only("v_ceil(L, a)", FLOATS, lambda a: np.ceil(a)),
    only("v_trunc(L, a)", FLOATS, lambda a: np.trunc(a)),
    Verb("v_s32_to_f32(a)", ["S32"], lambda a: a.astype(np.float32)),
    Verb("v_round_to_s32(a)", ["F32"], lambda a: np.rint(a).astype(np.int32), within(2**31 - 128)),
    Verb("v_trunc_to_s32(a)", ["F32"], lambda a: a.astype(np.int32), within(2**31 - 128)),
    Verb("v_s64_to_f64(a)", ["S64"], lambda a: a.astype(np.float64), lambda a, b, c: (a >> 13, b, c)),
    Verb("v_round_to_s64(a)", ["F64"], lambda a: np.rint(a).astype(np.int64), within(2**51 - 1)),
]

BITS = [
    Verb("v_and(a, b)", ["U8"], lambda a, b: a & b),
    Verb("v_or(a, b)", ["U8"], lambda a, b: a | b),
    Verb("v_xor(a, b)", ["U8"], lambda a, b: a ^ b),
    Verb("v_not(a)", ["U8"], lambda a: ~a),
    Verb("v_and_not(a, b)", ["U8"], lambda a, b: a & ~b),
    Verb("v_shift_left(L, a, n)", INTEGERS, lambda a, n: a << a.dtype.type(n), numbers=every_shift),
    Verb("v_shift_right(L, a, n)", INTEGERS, lambda a, n: a >> a.dtype.type(n), numbers=every_shift),
    Verb("v_shift_left_each(L, a, b)", INTEGERS, lambda a, b: a << b, shift_counts),
    Verb("v_shift_right_each(L, a, b)", INTEGERS, lambda a, b: a >> b, shift_counts),
]

MASKS = [
    only("v_equal(L, a, b)", NUMBERS, lambda a, b: mask(a == b, a)),
    only("v_less(L, a, b)", NUMBERS, lambda a, b: mask(a < b, a)),
    only("v_less_equal(L, a, b)", NUMBERS, lambda a, b: mask(a <= b, a)),
    only("v_either_nan(L, a, b)", FLOATS, lambda a, b: mask(np.isnan(a) | np.isnan(b), a)),
    Verb("v_select(L, a, b, c)", ALL, lambda a, b, c: np.where(bits(a), bits(b), bits(c)), masks_first),
    number_of("v_any(a)", ["U8", "U32"], lambda a: a.any(1), masks_first),
    number_of("v_first_set(L, a)", ALL, lambda a: bits(a).argmax(1), some_lane_set),
    number_of("v_byte_bits(a)", ["U8"], lambda a: (wide(a & 1) << np.arange(a.shape[1])).sum(1), masks_first),
]

MOVES = [
    only("v_widen_low(L, a)", UP_TO_FOUR_BYTES, lambda a: np.hsplit(a, 2)[0].astype(resized(a.dtype, 2))),
    only("v_widen_high(L, a)", UP_TO_FOUR_BYTES, lambda a: np.hsplit(a, 2)[1].astype(resized(a.dtype, 2))),
    only("v_widen_quarter(L, a)", ["U8", "S8"], lambda a: np.hsplit(a, 4)[0].astype(np.int32)),
    only("v_narrow(L, a, b)", [*INTEGERS[:4], "F16", "F32"], narrowed, reads=narrowing_source),
    only("v_pack(L, a, b)", INTEGERS[:4], in_blocks(narrowed), reads=narrowing_source),
    Verb("v_even(L, a, b)", ALL, lambda a, b: np.hstack([a, b])[:, ::2]),
    Verb("v_odd(L, a, b)", ALL, lambda a, b: np.hstack([a, b])[:, 1::2]),
    Verb("v_interleave_low(L, a, b)", ALL, lambda a, b: interleaved(a, b, 0)),
    Verb("v_interleave_high(L, a, b)", ALL, lambda a, b: interleaved(a, b, 1)),
    Verb("v_zip_low(L, a, b)", ALL, in_blocks(lambda a, b, _: interleaved(a, b, 0))),
    Verb("v_zip_high(L, a, b)", ALL, in_blocks(lambda a, b, _: interleaved(a, b, 1))),
    Verb("v_unzip_even(L, a, b)", ALL, in_blocks(lambda a, b, _: np.hstack([a, b])[:, ::2])),
    Verb("v_unzip_odd(L, a, b)", ALL, in_blocks(lambda a, b, _: np.hstack([a, b])[:, 1::2])),
    Verb("v_shuffle_bytes(a, b)", ["U8"], shuffled, lambda a, b, c: (a, np.where(b < 128, b % 16, b), c)),
    Verb("(v_transpose_blocks(L, rows), rows[n])", ALL, transposed_row, numbers=lanes_of_block),
    Verb("v_gather_halves(a)", ["U64"], lambda a, lanes: a[:, halves_gathered(np.arange(lanes))]),
    Verb("v_spread_halves(a)", ["U64"], lambda a, lanes: a[:, np.argsort(halves_gathered(np.arange(lanes)))]),
    Verb("v_swap_blocks(a, 1)", ["U64"], lambda a, lanes: a[:, (np.arange(lanes) ^ 2) % lanes]),
    Verb("VEC_BLOCKS == 4 ? v_swap_blocks(a, 2) : a", ["U64"], lambda a, lanes: a[:, (np.arange(lanes) ^ 4) % lanes]),
    Verb("permute_words(a, b)", ["U32"], lambda a, b: np.take_along_axis(a, wide(b), 1), lambda a, b, c: (a, b % 4, c)),
    Verb(
        "join_quarters(v_pack(S8, v_pack(S16, a, b), v_pack(S16, c, a)))",
        ["S32"],
        lambda a, b, c: saturated(np.hstack([a, b, c, a]), np.int8),
    ),
    Verb(
        "STORED(1, store_zipped(buffer, v_zip_low(L, a, b), v_zip_high(L, a, b)))",
        ["U16"],
        lambda a, b: interleaved(a, b, 1),
    ),
]

ACROSS_LANES = [
    Verb("v_fold(L, a, v_add)", INTEGERS, lambda a, lanes: a.sum(1, a.dtype, keepdims=True).repeat(lanes, 1)),
    Verb("v_fold(L, a, v_maximum)", NUMBERS, lambda a, lanes: a.max(1, keepdims=True).repeat(lanes, 1)),
    number_of("v_first_s32(a)", ["S32"], lambda a: a[:, 0]),
    number_of("v_first_s64(a)", ["S64"], lambda a: a[:, 0]),
    Verb("v_splat_f32(v_first_f32(a))", ["F32"], lambda a, lanes: a[:, :1].repeat(lanes, 1)),
    Verb("v_splat_f64(v_first_f64(a))", ["F64"], lambda a, lanes: a[:, :1].repeat(lanes, 1)),
]

VERBS = [*LANE_TYPES, *MEMORY, *CONSTANTS, *ARITHMETIC, *BITS, *MASKS, *MOVES, *ACROSS_LANES]
