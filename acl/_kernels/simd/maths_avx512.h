/* The part of maths.h that is AVX-512's alone: one permutation picks from 32 numbers, so functions can go by pieces. */
#pragma once

#include "simd/maths_base.h"

#if VEC_BYTES == 64

INLINE Vec of_piece(const float *table, Vec piece) {
    return (Vec)_mm512_permutex2var_ps((Floats)v_load(table), (Ints)piece, (Floats)v_load(table + 16));
}

#define GELU_PIECES_PER_UNIT 5.8125f

/* By power, then by piece: cubics in t = |x| for gelu(x) - max(x, 0). */
static const float gelu_pieces[4][32] __attribute__((aligned(64))) = {
    {0.0f, 4.2162403e-05f, 0.00072572037f, 0.002943731f, 0.006096758f, 0.0064821457f, -0.0028481267f, -0.030255087f,
     -0.082272895f, -0.16033499f, -0.2589572f, -0.36625928f, -0.4667062f, -0.54505783f, -0.5901206f, -0.59710747f,
     -0.5680498f, -0.5104413f, -0.43482098f, -0.35217023f, -0.27184087f, -0.20038418f, -0.14129543f, -0.09543974f,
     -0.061830044f, -0.03845919f, -0.02298969f, -0.013217562f, -0.007314193f, -0.0038981168f, -0.0020019964f, 0.0f},
    {-0.5000013f, -0.50113636f, -0.50888115f, -0.5243471f, -0.5402682f, -0.54214656f, -0.5130314f, -0.43994454f,
     -0.3193168f, -0.15930733f, 0.021773972f, 0.20018655f, 0.35280576f, 0.46244636f, 0.5209636f, 0.52961f,
     0.49708125f, 0.4362814f, 0.36094925f, 0.2830204f, 0.2111394f, 0.15030238f, 0.10232651f, 0.06674479f,
     0.041772354f, 0.025114784f, 0.014520494f, 0.008080189f, 0.0043308577f, 0.0022372778f, 0.0011145661f, 0.0f},
    {0.39921853f, 0.40986422f, 0.43964636f, 0.47583598f, 0.5027211f, 0.5056515f, 0.47533363f, 0.41030478f,
     0.3169927f, 0.20760235f, 0.09672287f, -0.0021973415f, -0.07951804f, -0.1306728f, -0.15600757f, -0.15957214f,
     -0.14743228f, -0.12603974f, -0.10102133f, -0.07652611f, -0.055083394f, -0.037816484f, -0.024830999f,
     -0.015627038f, -0.009441634f, -0.0054838043f, -0.0030651528f, -0.001650247f, -0.0008564497f, -0.00042873752f,
     -0.0002071378f, 0.0f},
    {-0.008568501f, -0.044677388f, -0.08356729f, -0.1119822f, -0.1271628f, -0.12864475f, -0.11810931f, -0.09880451f,
     -0.07472621f, -0.049783684f, -0.027142081f, -0.008853242f, 0.0042083357f, 0.012166093f, 0.015823016f,
     0.016312595f, 0.014802159f, 0.01229278f, 0.0095228f, 0.00695598f, 0.0048235646f, 0.0031898257f, 0.0020181402f,
     0.0012244766f, 0.00071375276f, 0.00040027217f, 0.00021620325f, 0.000112581176f, 5.655807e-05f, 2.7429862e-05f,
     1.2849488e-05f, 0.0f},
};

INLINE Vec gelu_by_pieces(Vec x) {
    enum { SMALLER_MAGNITUDE = 0xa };
    const Vec t = (Vec)_mm512_range_ps((Floats)x, (Floats)K(31 / GELU_PIECES_PER_UNIT), SMALLER_MAGNITUDE);
    const Vec piece = FMA(t, K(GELU_PIECES_PER_UNIT), K(0x1.8p23f));
    Vec sum = of_piece(gelu_pieces[3], piece);
    UNROLLED for (int power = 2; power >= 0; power--) sum = FMA(sum, t, of_piece(gelu_pieces[power], piece));
    return ADD(sum, v_max(F32, v_zero(), x));
}

/* The pieces of a binade from 0.7109375 on: a short reciprocal c, then -log(c) to 16 binary places, and its rest. */
static const float log_pieces[3][32] __attribute__((aligned(64))) = {
    {1.390625f, 1.359375f, 1.328125f, 1.3125f, 1.28125f, 1.25f, 1.234375f, 1.203125f, 1.1875f, 1.15625f, 1.140625f,
     1.125f, 1.109375f, 1.078125f, 1.0625f, 1.046875f, 1.03125f, 1.015625f, 1.0f, 0.96875f, 0.9375f, 0.9140625f,
     0.890625f, 0.859375f, 0.84375f, 0.8203125f, 0.796875f, 0.78125f, 0.765625f, 0.7421875f, 0.7265625f, 0.7109375f},
    {-0.3297577f, -0.3070221f, -0.2837677f, -0.27192688f, -0.24783325f, -0.22314453f, -0.21057129f, -0.18492126f,
     -0.17184448f, -0.14518738f, -0.13157654f, -0.11778259f, -0.10379028f, -0.07522583f, -0.06062317f, -0.045806885f,
     -0.030776978f, -0.01550293f, 0.0f, 0.03175354f, 0.06454468f, 0.08985901f, 0.11582947f, 0.1515503f, 0.16990662f,
     0.19807434f, 0.22705078f, 0.24685669f, 0.26705933f, 0.29815674f, 0.3194275f, 0.34117126f},
    {4.404057e-06f, -2.9405683e-06f, -4.7293534e-07f, -6.8356007e-06f, -2.9119515e-06f, 9.799357e-07f, 6.519955e-06f,
     -1.0738456e-06f, -5.7745046e-06f, 5.368085e-06f, 1.8029722e-07f, -4.4288294e-07f, -6.5104787e-06f,
     2.4088406e-06f, -1.4528712e-06f, -2.6512657e-06f, 5.3188724e-06f, -1.2568485e-06f, 0.0f, -4.8417246e-06f,
     -6.156597e-06f, -2.6796672e-06f, 2.3477517e-06f, -3.9484155e-07f, -7.5794155e-06f, -4.4270582e-06f,
     6.669385e-06f, 3.3884785e-06f, 3.459077e-06f, -3.3659621e-06f, 3.280532e-06f, -5.0724566e-07f},
};

/* The logarithm and its product with y are each the sum of two floats. Only the lanes of `is_right` are the power. */
INLINE Vec power_by_pieces(Vec x, Vec y, Vec *is_right) {
    const Vec above = v_sub(S32, x, K(0.7109375f)), piece = v_shift_right(U32, above, 18);
    const Vec n = v_s32_to_f32(v_shift_right(S32, above, 23)), m = v_sub(S32, x, v_and(above, K(-INFINITY)));
    const Vec r = FMA(m, of_piece(log_pieces[0], piece), K(-1)), square = MUL(r, r);
    const Vec coarse = FMA(n, K(LN2_HIGH), of_piece(log_pieces[1], piece)), sum = ADD(coarse, r);
    const Vec fine = ADD(ADD(SUB(coarse, sum), r), FMA(n, K(LN2_LOW), of_piece(log_pieces[2], piece)));
    const Vec rest = FMA(square, FMA(square, FMA(r, K(0.2f), K(-0.25f)), FMA(r, K(1.f / 3), K(-0.5f))), fine);
    const Vec high = ADD(sum, rest), low = ADD(SUB(sum, high), rest), t = MUL(y, high);
    Vec shifted;
    const Vec remainder = ADD(exp_remainder(t, &shifted), FMA(y, low, FMA(y, high, v_negate(F32, t))));
    const Vec is_normal = v_less(U32, v_sub(U32, x, K(0x1p-126f)), v_splat(U32, 254 << 23));
    *is_right = v_and(is_normal, v_less(F32, v_abs(F32, t), K(87)));
    return FMA(exp_fraction(remainder), power_of_two(shifted), power_of_two(shifted));
}

#endif
