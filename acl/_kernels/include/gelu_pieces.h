/* GELU for AVX-512, where one permutation picks a coefficient from 32. tools/fit_maths.py makes them. */
#pragma once

#include "simd/simd.h"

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

INLINE Vec gelu_coefficient(int power, Vec piece) {
    return (Vec)_mm512_permutex2var_ps((Floats)v_load(gelu_pieces[power]), (Ints)piece, (Floats)v_load(gelu_pieces[power] + 16));
}

INLINE Vec gelu_by_pieces(Vec x) {
    enum { SMALLER_MAGNITUDE = 0xa };
    const Vec t = (Vec)_mm512_range_ps((Floats)x, (Floats)v_splat_f32(31 / GELU_PIECES_PER_UNIT), SMALLER_MAGNITUDE);
    const Vec piece = v_fma(F32, t, v_splat_f32(GELU_PIECES_PER_UNIT), v_splat_f32(0x1.8p23f));
    Vec sum = gelu_coefficient(3, piece);
    UNROLLED for (int power = 2; power >= 0; power--) sum = v_fma(F32, sum, t, gelu_coefficient(power, piece));
    return v_add(F32, sum, v_max(F32, v_zero(), x));
}
