#!/usr/bin/env bash
# Builds the C tests for AArch64 and runs them under qemu-user. Usage: test-cross.sh CACHE
set -euo pipefail
cd "$(dirname "$0")/.."
root=$1/aarch64

# Debian's cmocka for arm64 is unpacked into the cache, so that the system gains no architecture.
if [[ ! -e $root/unpacked ]]; then
    mkdir -p "$root/lists/partial"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o APT::Sandbox::User="$(id -un)" -o Dir::State::Lists="$root/lists"
        -o Dir::State::status=/dev/null -o Dir::Cache="$root")
    "${apt[@]}" update
    (cd "$root" && "${apt[@]}" download libcmocka0 libcmocka-dev)
    for package in "$root"/*.deb; do
        dpkg -x "$package" "$root"
    done
    touch "$root/unpacked"
fi

export PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig
cmake -S . -B build-cross --log-level=WARNING -DSARD_WERROR=ON -DSARD_TESTS=ON \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    -DCMAKE_CROSSCOMPILING_EMULATOR='qemu-aarch64;-cpu;neoverse-n1;-L;/usr/aarch64-linux-gnu'
cmake --build build-cross --target c_tests
ctest --test-dir build-cross --output-on-failure --no-tests=error
# That processor lacks i8mm and bf16, so their kernels are tested on one that has them.
qemu-aarch64 -cpu max,sve=off,pauth=off -L /usr/aarch64-linux-gnu build-cross/tests/precision_test
