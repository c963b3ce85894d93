#!/bin/bash
# Runs the wheels in dist/ under QEMU, and compares their integer results with this machine's.
# It runs the quickest tests that together reach every kernel; with the argument "all", every operator test.
source tools/debian.sh
need_sysroot

work=$PWD/build/cross
rm -rf "$work"
pip install -q --no-deps --target "$work/$NATIVE" dist/*"$NATIVE".whl
versions=$(pip freeze | grep -iE '^(pytest|hypothesis)==')
platforms=$(for minor in $(seq 17 45); do echo --platform "manylinux_2_${minor}_$FOREIGN"; done)
pip install -q --target "$work/$FOREIGN" $platforms --platform "manylinux2014_$FOREIGN" \
    --python-version "$FOREIGN_PYTHON" --only-binary=:all: dist/*"$FOREIGN".whl $versions

export ACL_TEST_EXAMPLES=2
PYTHONPATH=$work/$NATIVE ACL_NUM_THREADS=1 ACL_ISA=$(python -c 'import acl; print(acl.cpu_info().isa)') \
    pytest -q -n auto tests/operators --record-results "$work/results.jsonl"

# emulate ARCHITECTURE CPU TIER: the tier must be the one that the CPU chooses by itself.
emulate() {
    local python=("qemu-$1" -cpu "$2")
    # QEMU 7.2 gets some AVX2 gathers wrong, and NumPy's argsort has them.
    [ "$1" = x86_64 ] && python+=(-E "NPY_DISABLE_CPU_FEATURES=X86_V3 AVX2")
    if [ "$1" = "$NATIVE" ]; then
        python+=("$(command -v python)")
    else
        python+=(-L "$SYSROOT" -E "PYTHONHOME=$SYSROOT/usr" "$SYSROOT/usr/bin/python$FOREIGN_PYTHON")
    fi
    cd "$work" # Away from the checkout's own package.
    PYTHONPATH=$work/$1 ACL_TEST_TIERS=$3 ACL_NUM_THREADS=3 "${python[@]}" -m pytest -q --assert=plain -p no:cacheprovider ../../tests/operators \
        --expect-tier "$3" --compare-results results.jsonl $subset >"$2.log" 2>&1 || { cat "$2.log" && exit 1; }
    echo "$2 ($3): $(tail -n 2 "$2.log" | xargs -d '\n')"
}

subset=$([ "${1:-}" = all ] || echo --each-kernel-once)
emulate aarch64 cortex-a53 neon && emulate x86_64 Nehalem sse41 &
others=$!
emulate aarch64 cortex-a76 neondot
emulate x86_64 Haswell avx2
wait $others
