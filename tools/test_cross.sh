#!/bin/bash
# Runs wheels under QEMU, and compares their integer results with those that tools/test_wheel.sh has recorded.
# It runs the quickest tests that together reach every kernel. The foreign wheel is Clang's, as on Apple Silicon.
# With the argument "all", it runs every operator and graph test, and on the foreign wheel in dist/, which is GCC's.
source tools/debian.sh
need_packages clang
need_sysroot
project=$PWD
work=$PWD/build/cross

if [ "${1:-}" = all ]; then
    compiler=$FOREIGN-linux-gnu-gcc wheels=dist subset=
else
    compiler="clang --target=$FOREIGN-linux-gnu" wheels=build/foreign-clang subset=--each-kernel-once
    # The recorded results stand in for the scalar tier, which is the slowest to build.
    tiers=$(python -c "from tools.tiers import tiers_of; print(*tiers_of('$FOREIGN')[1:], sep=',')")
    ACL_TIERS=$tiers foreign_wheel "$compiler" $wheels
    python -m tools.check_wheels $wheels/*.whl
fi

rm -rf "$work"
# Hypothesis draws on the constants of any module outside a site-packages, which would change the examples.
python -m zipfile -e build/wheel/*.whl "$work/$NATIVE/site-packages"
python -m zipfile -e $wheels/*"$FOREIGN".whl "$work/$FOREIGN/site-packages"
foreign_packages "$work/$FOREIGN/site-packages" numpy hypothesis pytest
python -m compileall -q "$work"/*/site-packages/acl tests # Emulated, it would take ten times as long.

# emulate ARCHITECTURE CPU TIER PYTEST_ARGUMENT...: the tier must be the one that the CPU chooses by itself.
emulate() (
    # NumPy's BLAS must choose by the emulated CPU, which may lack the kernels that the host has pinned.
    qemu=("qemu-$1" -cpu "$2" -U OPENBLAS_CORETYPE)
    if [ "$1" = "$NATIVE" ]; then
        python=$(command -v python)
    else
        python=$SYSROOT/usr/bin/python$FOREIGN_PYTHON
        qemu+=(-L "$SYSROOT" -E "PYTHONHOME=$SYSROOT/usr")
    fi
    # QEMU 7.2 gets some AVX2 gathers wrong, and NumPy's argsort has them.
    [ "$1" = x86_64 ] && export NPY_DISABLE_CPU_FEATURES="X86_V3 AVX2"
    cd "$work" # Away from the checkout's own package.
    export PYTHONPATH=$work/$1/site-packages ACL_TEST_TIERS=$3 ACL_TEST_EXAMPLES=$CROSS_EXAMPLES ACL_NUM_THREADS=3
    log=$(mktemp -p "$work")
    "${qemu[@]}" "$python" -m pytest -q --assert=plain -p no:cacheprovider --expect-tier "${@:3}" >"$log" 2>&1 ||
        { cat "$log" && echo "$2 ($3) has failed" && exit 1; }
    echo "$2 ($3): $(tail -n 2 "$log" | xargs -d '\n')"
)

compared=("--compare-results=$project/build/wheel/results.jsonl" $subset)
kernels=("$project"/tests/{operators,graph} "${compared[@]}")
# The upper tiers compile only these families' modules, and run their base's code for the rest.
products=("$project"/tests/operators/{matrix,convolution,narrow} "${compared[@]}")
status=0
emulate aarch64 cortex-a53 neon "${kernels[@]}" &
longest=$!
emulate aarch64 cortex-a76 neondot "${products[@]}" || status=1
# No recording reaches the half-precision kernels, so all their tests run.
halves=("$project"/tests/{operators/*,graph}/test_half_*.py "$project/tests/emulated/half_resnet.py")
(cd "$work" && PYTHONPATH=$project:$project/examples:$project/tests python "$project/tests/emulated/half_resnet.py")
emulate aarch64 cortex-a76 neondot "${halves[@]}" || status=1
# QEMU 7.2 has no named CPU with i8mm. SVE and pointer authentication would only slow it.
emulate aarch64 max,sve=off,sme=off,pauth=off neoni8mm "${products[@]}" || status=1
emulate x86_64 Nehalem sse41 "${kernels[@]}" || status=1
# It shows that avx2 has no newer instruction, as a CPU whose best tier that is does by itself.
if [ "$(python -c 'import acl; print(acl.cpu_info().isa)')" != avx2 ]; then
    emulate x86_64 Haswell avx2 "${kernels[@]}" || status=1
fi
if [ "$FOREIGN" = aarch64 ]; then
    CC="$compiler -idirafter $SYSROOT/usr/include" emulate aarch64 cortex-a53 neon "$project/tests/simd" || status=1
fi
wait $longest || status=1
exit $status
