# Sourced by the other scripts: Debian's packages, and a Python and a wheel for the architecture that this machine isn't.
set -euo pipefail

NATIVE=$(uname -m)
case $NATIVE in
x86_64) FOREIGN=aarch64 FOREIGN_DEBIAN=arm64 ;;
aarch64) FOREIGN=x86_64 FOREIGN_DEBIAN=amd64 ;;
*) echo "cross builds need an x86_64 or aarch64 Linux machine, not $NATIVE" >&2 && exit 1 ;;
esac
SYSROOT=$PWD/build/sysroot
CROSS_EXAMPLES=2 # A recording and the runs that compare with it must draw the same examples.

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

need_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Unpacks the foreign Python without installing it, and sets FOREIGN_PYTHON to its version.
need_sysroot() {
    need_packages "gcc-${FOREIGN/_/-}-linux-gnu" "libc6-dev-$FOREIGN_DEBIAN-cross" qemu-user
    if [ ! -f "$SYSROOT/version" ]; then
        local packages=$SYSROOT/packages version
        # Package lists of our own, so that the system's architectures stay as they are.
        local apt=(-o "APT::Architecture=$FOREIGN_DEBIAN" -o "APT::Architectures=$FOREIGN_DEBIAN"
            -o "Dir::State::Lists=$packages" -o Dir::State::Status=/dev/null -o "Dir::Cache=$packages"
            -o APT::Sandbox::User="$(id -un)")
        mkdir -p "$packages/partial" "$packages/archives/partial"
        apt-get "${apt[@]}" -qq update
        version=$(apt-cache "${apt[@]}" depends python3-minimal | grep -o -m1 'python3\.[0-9]*')
        apt-get "${apt[@]}" -qq -y --download-only --no-install-recommends -o Debug::NoLocking=1 \
            install "$version-minimal" "lib$version-stdlib" libstdc++6
        (cd "$packages/archives" && apt-get "${apt[@]}" -qq download "lib$version-dev")
        for package in "$packages"/archives/*.deb; do dpkg -x "$package" "$SYSROOT"; done
        rm -r "$packages"
        echo "${version#python}" >"$SYSROOT/version"
    fi
    FOREIGN_PYTHON=$(<"$SYSROOT/version")
}

# cross_compiling COMPILER FOLDER COMMAND...: setup.py builds for the other architecture, and keeps its objects in FOLDER.
cross_compiling() {
    mkdir -p "$2"
    printf '[build]\nbuild_base = %s\n' "$2" >"$2/setup.cfg"
    DIST_EXTRA_CONFIG=$2/setup.cfg _PYTHON_HOST_PLATFORM=linux-$FOREIGN \
        SETUPTOOLS_EXT_SUFFIX=.cpython-${FOREIGN_PYTHON/./}-$FOREIGN-linux-gnu.so CC=$1 LDSHARED="$1 -shared" \
        CFLAGS="-DNDEBUG -Wall -Werror -I$SYSROOT/usr/include/python$FOREIGN_PYTHON -idirafter $SYSROOT/usr/include" \
        "${@:3}"
}

# foreign_wheel COMPILER FOLDER: builds the other architecture's wheel in FOLDER.
foreign_wheel() {
    local tag=cp${FOREIGN_PYTHON/./}
    rm -f "$2"/*.whl
    cross_compiling "$1" "$2" build_wheel "$2"
    wheel tags --remove --python-tag "$tag" --abi-tag "$tag" "$2"/*.whl >/dev/null
}

# foreign_packages FOLDER NAME...: installs this environment's versions of them, for the other architecture.
foreign_packages() {
    local platforms=$(for minor in $(seq 17 45); do echo --platform "manylinux_2_${minor}_$FOREIGN"; done)
    pip install -q --target "$1" $platforms --platform "manylinux2014_$FOREIGN" --python-version "$FOREIGN_PYTHON" \
        --only-binary=:all: $(for name in "${@:2}"; do pip freeze | grep -i "^$name=="; done)
}

# build_wheel FOLDER: it reuses what earlier builds have cythonized and compiled.
build_wheel() {
    find build -path '*/lib.linux-*' -name '*.py' -delete # setuptools would keep the copies of deleted files.
    python -m build -q --no-isolation --wheel --outdir "$1"
}
