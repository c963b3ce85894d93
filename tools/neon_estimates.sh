#!/bin/bash
# Estimates the NEON kernels' speed: the register tiles' loops, and then whole calls. Arguments go to tools/neon_traces.py.
source tools/debian.sh
if [ "$FOREIGN" != aarch64 ]; then
    echo "Nothing to estimate: on this machine, make bench times the NEON kernels." && exit 0
fi
need_packages llvm-19
need_sysroot
status=0
python -m tools.neon_estimates || status=1

# The objects are those of the wheel that tools/wheels.sh builds.
objects=build/foreign-gcc package=$PWD/build/estimates/site-packages
[ -d "$package/numpy" ] || foreign_packages "$package" numpy
rm -rf "$package/acl"
ACL_TIERS=neon,neondot,neoni8mm \
    ACL_FAMILIES="addition,elementwise,pooling,depthwise*,color,resize*,narrow" \
    cross_compiling aarch64-linux-gnu-gcc $objects python setup.py -q build --build-lib "$package"
python -m compileall -q "$package/acl" # Emulated, it would take ten times as long.
python -m tools.neon_traces --objects $objects/temp.* --package "$package" --sysroot "$SYSROOT" "$@" || status=1
exit $status
