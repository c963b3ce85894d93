"""Vector maths on F32 and F64 lanes, used as `from acl._kernels.simd cimport maths as m`.

The errors are F32's on any tier, over all arguments; F64's are at most 4 ulp. NaN propagates, and infinities give the
function's limit. Tiers differ in the last bits, so only `turns` may lead to an integer result.
"""

from acl._kernels.simd cimport Lane, Vec


cdef extern from "simd/maths.h" nogil:
    Vec number "v_number" (Lane lane, double value)  # In every lane.
    Vec negate "v_negate" (Lane lane, Vec x)

    Vec exp "v_exp" (Lane lane, Vec x)  # 2 ulp, subnormal results too.
    Vec exp_nonpositive "v_exp_nonpositive" (Vec x)  # F32, x <= 0: 1e-5 relative; 1 at 0, and 0 below -87.7.
    Vec expm1_nonpositive "v_expm1_nonpositive" (Lane lane, Vec x)  # exp(x) - 1 for x <= 0: 2 ulp.
    Vec one_plus_exp "v_one_plus_exp" (Lane lane, Vec x)  # 3 ulp; infinite from 88.4 on.
    Vec log "v_log" (Lane lane, Vec x)  # 2 ulp; -inf at 0, and NaN below.
    Vec power "v_power" (Lane lane, Vec x, Vec y)  # 3 ulp, with the special values of C's pow.

    Vec logistic "v_logistic" (Lane lane, Vec x)  # 4 ulp; 0 below -88.4.
    Vec softplus "v_softplus" (Lane lane, Vec x)  # log(1 + exp(x)): 4 ulp; 0 below -87.7.
    Vec tanh "v_tanh" (Lane lane, Vec x)  # 5e-7 relative, and never beyond 1.
    Vec erf "v_erf" (Lane lane, Vec x)  # Likewise.
    Vec gelu "v_gelu" (Lane lane, Vec x)  # The erf form: 1e-6, or 1 ulp if that is more; 6 ulp in F64.

    Vec sin "v_sin" (Lane lane, Vec x)  # 3e-7. Slower beyond 30,000, slow beyond 1e8, and NaN at infinity.
    Vec cos "v_cos" (Lane lane, Vec x)
    Vec turns "v_turns" (Lane lane, Vec x, Vec y)  # The direction of (x, y), from 0 to 1: 1e-7, the same on every tier.
