"""The SIMD vocabulary and each verb's contract. Kernels use it as `from acl._kernels cimport simd as v`.

A `Vec` is `VEC_BYTES` bytes, in blocks of 16. `lane` says how to read them and must be a compile-time constant. F16 is
for storage only: widen it to compute. A lane that a verb doesn't take is a compile error (lane_checks.h). A mask has
all of a lane's bits set or none. Every verb gives the same bits on every tier unless its line says otherwise.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "simd/simd.h" nogil:
    ctypedef enum Lane:
        U8, S8, U16, S16, U32, S32, U64, S64, F16, F32, F64

    ctypedef struct Vec:
        pass

    enum:
        VEC_BYTES, VEC_BLOCKS, VEC_REGISTERS, BLOCK_BYTES
        LINE_BYTES  # Of the caches.
        IS_SCALAR  # Unrolled special cases only lengthen this tier's build.
        IS_X86, IS_NEON, HAS_FMA, HAS_DOT_PRODUCT  # See features.h.
        MAX_KEEPS_NAN  # Whether `min` and `max` are `minimum` and `maximum` on this tier.

    # Lane types.
    Py_ssize_t lanes "v_lanes" (Lane lane)  # How many fit in a Vec.
    int size_of "lane_bytes" (Lane lane)
    bint is_float "lane_is_float" (Lane lane)
    bint is_signed "lane_is_signed" (Lane lane)  # False for floats.
    Lane as_unsigned "lane_unsigned" (Lane lane)  # The integer lane of the same size.
    Lane as_signed "lane_signed" (Lane lane)
    int64_t lowest "lane_lowest" (Lane lane)  # Integer lanes.
    int64_t highest "lane_highest" (Lane lane)

    # Memory, at any alignment. The `first` forms touch only 0 to VEC_BYTES `size` bytes, load zeros after them, and
    # are plain moves when `size` is a constant.
    Vec load "v_load" (const void *source)
    void store "v_store" (void *target, Vec a)
    Vec load_first "v_load_first" (const void *source, Py_ssize_t size)
    void store_first "v_store_first" (void *target, Vec a, Py_ssize_t size)
    # `count` elements, into lanes at least as wide. Integers may become floats, except U32 to F32, U64 and S64.
    Vec load_as "v_load_as" (Lane to, Lane stored, const void *source, Py_ssize_t count)
    # Floats round. S16 and S32 lanes saturate; S64 lanes must fit 32 bits.
    void store_as "v_store_as" (Lane stored, Lane lane, void *target, Vec a, Py_ssize_t count)
    # `count` (2 to 4, a constant) interleaved channels of at most 4 bytes each, as one Vec per channel.
    void load_interleaved "v_load_interleaved" (Lane lane, int count, const void *source, Vec *planes)
    void store_interleaved "v_store_interleaved" (Lane lane, int count, void *target, const Vec *planes)
    Vec repeat_block "v_repeat_block" (const void *source)  # The same 16 bytes in every block.
    Vec load_blocks "v_load_blocks" (const void *source, Py_ssize_t stride)  # Block i from source + i * stride.
    Vec load_blocks_at "v_load_blocks_at" (const void *base, const int32_t *offsets)  # From base + offsets[i].
    void store_blocks "v_store_blocks" (void *target, Py_ssize_t stride, Vec a)  # In order, so they may overlap.
    Vec gather "v_gather" (const void *base, Vec offsets)  # Four bytes from each S32 byte offset.
    # A table has 256 bytes, and so has `room`. The prepared table may lie in either.
    const uint8_t *prepare_table "v_prepare_table" (uint8_t *room, const uint8_t *table)
    Vec lookup "v_lookup" (const uint8_t *prepared, Vec indices)
    void prefetch "v_prefetch" (const void *address)
    void copy_short(char *target, const char *source, Py_ssize_t size)  # memcpy for at most 32 bytes, with no call.

    # Constants.
    Vec zero "v_zero" ()
    Vec splat "v_splat" (Lane lane, int64_t bits)
    Vec splat_f32 "v_splat_f32" (float value)
    Vec splat_f64 "v_splat_f64" (double value)
    Vec broadcast "v_broadcast" (Lane lane, const void *source)
    Vec indices "v_indices" (Lane lane)  # The integers 0, 1, 2, ...
    Vec first_lanes "v_first_lanes" (Lane lane, Py_ssize_t count)  # A mask of 0 to lanes(lane) lanes.

    # Arithmetic on any lane. Integers wrap, except in the `sat` forms.
    Vec add "v_add" (Lane lane, Vec a, Vec b)
    Vec sub "v_sub" (Lane lane, Vec a, Vec b)
    Vec mul "v_mul" (Lane lane, Vec a, Vec b)
    Vec add_sat "v_add_sat" (Lane lane, Vec a, Vec b)
    Vec sub_sat "v_sub_sat" (Lane lane, Vec a, Vec b)
    Vec abs "v_abs" (Lane lane, Vec a)
    Vec min "v_min" (Lane lane, Vec a, Vec b)  # A NaN in b propagates; one in a does on some tiers only.
    Vec max "v_max" (Lane lane, Vec a, Vec b)
    Vec minimum "v_minimum" (Lane lane, Vec a, Vec b)  # Any NaN propagates.
    Vec maximum "v_maximum" (Lane lane, Vec a, Vec b)
    Vec clamp "v_clamp" (Lane lane, Vec a, Vec low, Vec high)  # A NaN in a propagates.

    # Fixed point.
    Vec average "v_average" (Lane lane, Vec a, Vec b)  # U8, U16: (a + b + 1) >> 1.
    Vec mul_high "v_mul_high" (Lane lane, Vec a, Vec b)  # U16, S16: (a * b) >> 16.
    Vec mul_q15 "v_mul_q15" (Vec a, Vec b)  # S16: (a * b + 2^14) >> 15, unless both are -32768.
    Vec mul_even "v_mul_even" (Lane lane, Vec a, Vec b)  # U32, S32: the 64-bit products of the even lanes.
    Vec dot_pairs "v_dot_pairs" (Vec a, Vec b)  # S16: the S32 sums of adjacent products.
    Vec dot_byte_pairs "v_dot_byte_pairs" (Vec a, Vec b)  # U8 by S8: likewise, and the sums must fit S16.
    Vec sum_octets "v_sum_octets" (Vec a)  # U8: the U64 sums of each eight.

    # F32 and F64.
    Vec div "v_div" (Lane lane, Vec a, Vec b)
    Vec fma "v_fma" (Lane lane, Vec a, Vec b, Vec c)  # a * b + c, fused on some tiers only: never for integer results.
    Vec sqrt "v_sqrt" (Lane lane, Vec a)
    Vec round "v_round" (Lane lane, Vec a)  # Ties to even.
    Vec floor "v_floor" (Lane lane, Vec a)
    Vec ceil "v_ceil" (Lane lane, Vec a)
    Vec trunc "v_trunc" (Lane lane, Vec a)
    Vec s32_to_f32 "v_s32_to_f32" (Vec a)
    Vec round_to_s32 "v_round_to_s32" (Vec a)  # F32, ties to even. Clamp first: tiers differ out of range and on NaN.
    Vec trunc_to_s32 "v_trunc_to_s32" (Vec a)
    Vec s64_to_f64 "v_s64_to_f64" (Vec a)  # Magnitudes below 2^51.
    Vec round_to_s64 "v_round_to_s64" (Vec a)

    # Bits. A right shift keeps the sign of a signed lane. Counts are below the lane's width.
    Vec bit_and "v_and" (Vec a, Vec b)
    Vec bit_or "v_or" (Vec a, Vec b)
    Vec bit_xor "v_xor" (Vec a, Vec b)
    Vec bit_not "v_not" (Vec a)
    Vec and_not "v_and_not" (Vec a, Vec b)  # a & ~b.
    Vec shift_left "v_shift_left" (Lane lane, Vec a, int bits)
    Vec shift_right "v_shift_right" (Lane lane, Vec a, int bits)
    Vec shift_left_each "v_shift_left_each" (Lane lane, Vec a, Vec bits)
    Vec shift_right_each "v_shift_right_each" (Lane lane, Vec a, Vec bits)

    # Masks.
    Vec equal "v_equal" (Lane lane, Vec a, Vec b)
    Vec less "v_less" (Lane lane, Vec a, Vec b)
    Vec less_equal "v_less_equal" (Lane lane, Vec a, Vec b)
    Vec either_nan "v_either_nan" (Lane lane, Vec a, Vec b)
    Vec select "v_select" (Lane lane, Vec mask, Vec yes, Vec no)
    bint any "v_any" (Vec mask)
    int first_set "v_first_set" (Lane lane, Vec mask)  # Some lane must be set.
    uint64_t byte_bits "v_byte_bits" (Vec mask)  # Bit i is set if byte i is.

    # Changes of size and place, in memory order across the whole vector.
    Vec widen_low "v_widen_low" (Lane lane, Vec a)  # The first half of the lanes, at twice the size.
    Vec widen_high "v_widen_high" (Lane lane, Vec a)
    Vec widen_quarter "v_widen_quarter" (Lane lane, Vec a)  # U8, S8: the first quarter, as S32.
    Vec narrow "v_narrow" (Lane to, Vec a, Vec b)  # S16 to 8 bits or S32 to 16, saturating; F32 to F16; F64 to F32.
    Vec even "v_even" (Lane lane, Vec a, Vec b)  # The even lanes of a, then of b.
    Vec odd "v_odd" (Lane lane, Vec a, Vec b)
    Vec interleave_low "v_interleave_low" (Lane lane, Vec a, Vec b)  # a[0], b[0], a[1], b[1], ...
    Vec interleave_high "v_interleave_high" (Lane lane, Vec a, Vec b)

    # The same within each block, which is cheaper. `pack` and `unzip` undo the order that `zip` makes.
    Vec zip_low "v_zip_low" (Lane lane, Vec a, Vec b)
    Vec zip_high "v_zip_high" (Lane lane, Vec a, Vec b)
    Vec unzip_even "v_unzip_even" (Lane lane, Vec a, Vec b)
    Vec unzip_odd "v_unzip_odd" (Lane lane, Vec a, Vec b)
    Vec pack "v_pack" (Lane to, Vec a, Vec b)  # Integer lanes, as `narrow`.
    Vec shuffle_bytes "v_shuffle_bytes" (Vec a, Vec indices)  # Indices are 0 to 15, or 128 and above for a zero.
    void transpose_blocks "v_transpose_blocks" (Lane lane, Vec *rows)  # 16 / size_of(lane) rows, in place.
    Vec gather_halves "v_gather_halves" (Vec a)  # Puts the result of `pack` or `unzip` in memory order.
    Vec spread_halves "v_spread_halves" (Vec a)  # Its inverse: makes the result of `zip` be in memory order.
    Vec swap_blocks "v_swap_blocks" (Vec a, int distance)  # Block i from block i ^ distance, which is 1 or 2.

    # Across lanes. `fold` leaves the combination of all lanes in every lane; its order depends on the tier.
    Vec fold "v_fold" (Lane lane, Vec a, Vec (*combine)(Lane, Vec, Vec) noexcept nogil)
    int32_t first_s32 "v_first_s32" (Vec a)
    int64_t first_s64 "v_first_s64" (Vec a)
    float first_f32 "v_first_f32" (Vec a)
    double first_f64 "v_first_f64" (Vec a)
