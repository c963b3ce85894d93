#!/bin/bash
# Builds the package another way, apart in build/VARIANT, and tests that build.
source tools/debian.sh
variant=$1
library=$PWD/build/$variant/lib

build() { python setup.py -q build --build-base "build/$variant" --build-lib "$library"; }
run_tests() { PYTHONPATH=$library pytest -q "$@"; }
# The C++ runtime comes early too, so that the sanitizer can follow the exceptions that onnx throws.
sanitized() { LD_PRELOAD="$(cc -print-file-name=libasan.so) libstdc++.so.6" "$@"; }

# A tier with no masked loads, which sanitizers can't see.
[ "$NATIVE" = x86_64 ] && sanitized_tier=avx2 || sanitized_tier=neon

case $variant in
address)
    export LDFLAGS="-fsanitize=address,undefined" ACL_TIERS=$sanitized_tier
    # The checks that the second line of flags drops are those that make the build several times slower.
    # The half-precision kernels are emulated, so that they are checked too.
    CFLAGS="$LDFLAGS -DACL_EMULATE_HALVES -fno-sanitize-recover=all -fno-sanitize=alignment,pointer-overflow \
        -fno-sanitize=null,object-size,nonnull-attribute -fno-sanitize-address-use-after-scope" build
    # The quarantine would use up the importer fuzzer's cap on memory.
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32 ACL_TEST_EXAMPLES=4 \
        sanitized run_tests -n auto --capture=sys tests/{operators,graph,formats} tests/{core,peers}/test_*fuzzing.py
    ;;
thread)
    export LDFLAGS="-fsanitize=thread" ACL_TIERS=$sanitized_tier ACL_FAMILIES="elementwise,addition,conversion,pooling*"
    CFLAGS=$LDFLAGS build
    # ThreadSanitizer needs addresses that aren't randomised.
    PYTHONPATH=$library OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 setarch -R \
        env LD_PRELOAD="$(cc -print-file-name=libtsan.so)" python "$(command -v pytest)" -q -s tests/core/test_pool.py
    ;;
clang)
    need_packages clang
    CC=clang LDSHARED="clang -shared" CFLAGS="-Wall -Werror" build
    run_tests -n auto
    ;;
vnni)
    # Each tier whose base this CPU can run, and that it can't run itself.
    tiers=$(python -c "
from acl import cpu_info
from acl.runtime.tiers import TIERS
runs = cpu_info().available
print(*(tier for tier in ('avxvnni', 'avx512vnni') if TIERS[tier].base in runs and tier not in runs), sep=',')")
    if [ -z "$tiers" ]; then
        echo "Nothing to emulate: this CPU either has VNNI or lacks AVX2." && exit 0
    fi
    mkdir -p "$library" && cp -r acl "$library" && rm -rf "$library"/acl/_kernels/*vnni
    ACL_EMULATE_VNNI=1 ACL_TIERS=$tiers build
    ACL_TEST_TIERS=$tiers run_tests -n auto tests/operators/{matrix,convolution,narrow}
    ;;
avx512)
    if ! echo '#include <simde/x86/avx512.h>' | cc -E - >/dev/null; then
        echo "Put the headers of SIMDe 0.8 or later on CPATH. conda-forge has them, as simde." >&2 && exit 1
    fi
    tests=(tests/{operators,graph})
    if [ -n "${ACL_FAMILIES:-}" ]; then
        IFS=, read -ra families <<<"$ACL_FAMILIES"
        tests=("${families[@]/#/tests/operators/}")
    fi
    mkdir -p "$library" && cp -r acl "$library" && rm -rf "$library"/acl/_kernels/avx512*
    ACL_EMULATE_AVX512=1 ACL_EMULATE_VNNI=1 ACL_TIERS=avx512,avx512vnni build
    ACL_TEST_TIERS=avx512,avx512vnni ACL_TEST_EXAMPLES=3 run_tests -n auto "${tests[@]}"
    ;;
*) echo "the variants are address, thread, clang, vnni and avx512" >&2 && exit 2 ;;
esac
