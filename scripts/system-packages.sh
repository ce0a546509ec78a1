#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing from the groups that are named.
# It looks for the programs and libraries themselves, so any system that has them passes.
set -euo pipefail

python=${PYTHON:-python3}
missing=()

# need PACKAGE COMMAND...: the package is missing when the command fails.
need() {
    local package=$1
    shift
    "$@" >/dev/null 2>&1 || missing+=("$package")
}

has_python_headers() {
    test -e "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

has_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
        clang -x c -fsanitize=fuzzer,address -o /dev/null -
}

for group in "$@"; do
    case $group in
    build)
        need build-essential command -v "${CC:-cc}"
        need cmake command -v cmake
        need pkg-config command -v pkg-config
        need python3-dev has_python_headers
        need libjansson-dev pkg-config --exists jansson
        need libjpeg-dev pkg-config --exists libjpeg
        need libpng-dev pkg-config --exists libpng
        need libtiff-dev pkg-config --exists libtiff-4
        need libwebp-dev pkg-config --exists libwebpdemux
        need libevent-dev pkg-config --exists libevent
        need libnghttp2-dev pkg-config --exists libnghttp2
        ;;
    test)
        need curl command -v curl
        need git command -v git
        need libcmocka-dev pkg-config --exists cmocka
        need locales test -e /usr/share/i18n/locales/tr_TR
        need pocl-opencl-icd test -e /etc/OpenCL/vendors/pocl.icd
        need ocl-icd-opencl-dev pkg-config --exists OpenCL
        need oclgrind command -v oclgrind
        need python3-venv "$python" -c 'import ensurepip'
        ;;
    models)
        need iproute2 command -v ip
        ;;
    browser)
        need chromium command -v chromium
        ;;
    bench)
        need wrk command -v wrk
        ;;
    simde)
        need libsimde-dev test -e /usr/include/simde/x86/avx512.h
        ;;
    cross)
        need gcc-aarch64-linux-gnu command -v aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
        need qemu-user command -v qemu-aarch64
        ;;
    windows | macos | musl)
        need cmake command -v cmake
        need pkg-config command -v pkg-config
        need python3-venv "$python" -c 'import ensurepip'
        need dpkg-dev command -v dpkg-source
        need binutils command -v objdump
        [[ $group != musl ]] || need nasm command -v nasm
        ;;
    wine)
        need wine command -v wine
        need wine64 test -e /usr/lib/wine/wine64
        ;;
    fuzz)
        need clang command -v clang
        need libclang-rt-dev has_libfuzzer
        need llvm command -v llvm-symbolizer
        ;;
    lint)
        need clang-format command -v clang-format
        need clang-tidy command -v clang-tidy
        ;;
    *)
        echo "$0: unknown group '$group'" >&2
        exit 2
        ;;
    esac
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
if ! type apt-get "${as_root[@]}" >/dev/null 2>&1; then
    echo "Install these packages, or your system's equivalents, and try again: ${missing[*]}" >&2
    exit 1
fi

echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}"
