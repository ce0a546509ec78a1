"""What nvcc made, and the vendors' interfaces as Sard declares them."""

import re
import struct
import subprocess
from pathlib import Path

import pytest

import sard
from support.cuda_registry import KERNELS, MODULES

SOURCE = Path(__file__).parents[2] / "src"
BUILD = Path(sard.__file__).parents[2]

# With the vendor's header included, each function's parameters are spelt in the vendor's types.
CHECKS = """
#include <stddef.h>
#include <stdint.h>
#include <cuda.h>
#include <{header}>
#define VENDOR_TYPE(name, ...) typedef __VA_ARGS__ our_##name; \\
    _Static_assert(sizeof(our_##name) == sizeof(name), #name); \\
    _Static_assert(_Alignof(our_##name) == _Alignof(name), #name);
#define VENDOR_FIELD(type, field) \\
    _Static_assert(offsetof(our_##type, field) == offsetof(type, field), #field);
#define VENDOR_CONSTANT(name, value) _Static_assert(name == value, #name);
#define VENDOR_FUNCTION(result, name, ...) \\
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)), #name);
{declarations}
"""


def setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def complaints(header, declarations):
    headers = Path(setting("SARD_CUDA_HEADERS"))
    if not (headers / header).exists():
        pytest.skip(f"this toolkit has no {header}")
    # A name that the header redirects is an older version of the function. Sard takes only the
    # event's time so, since drivers before CUDA 12.8 lack the newer one.
    names = set(re.findall(r"VENDOR_FUNCTION\([^,]+, (\w+)", declarations)) - {"cuEventElapsedTime"}
    declarations += "".join(f"\n#ifdef {name}\n#error {name}\n#endif" for name in names)
    command = ["cc", "-fsyntax-only", "-w", "-isystem", headers, "-xc", "-"]
    text = CHECKS.format(header=header, declarations=declarations)
    return subprocess.run(command, input=text, text=True, capture_output=True).stderr


@pytest.mark.parametrize(
    ("name", "header"), [("driver", "cuda.h"), ("cublaslt", "cublasLt.h"), ("cudnn", "cudnn.h")]
)
def test_declarations_are_the_vendors(name, header):
    assert complaints(header, (SOURCE / f"gpu/cuda/{name}_api.inc").read_text()) == ""


@pytest.mark.parametrize(
    "mistake",
    [
        "VENDOR_CONSTANT(CUDA_ERROR_NO_DEVICE, 101)",
        "VENDOR_TYPE(CUdeviceptr, unsigned)",
        "VENDOR_FUNCTION(CUresult, cuMemAlloc_v2, CUdeviceptr *, unsigned)",
        "VENDOR_FUNCTION(CUresult, cuMemAlloc, CUdeviceptr *, size_t)",
    ],
)
def test_a_wrong_declaration_is_noticed(mistake):
    assert "error" in complaints("cuda.h", mistake)


def cards_of(module):
    cards = map(int, setting("SARD_CUDA_ARCHITECTURES").split(";"))
    return [card for card in cards if card in MODULES[module]]


@pytest.mark.parametrize("module", MODULES)
def test_every_kernel_is_compiled_for_every_card_without_spills(module):
    kernels = [name for name in KERNELS if KERNELS[name] == module]
    report = re.findall(
        r"entry function 'sard_(\w+)' for 'sm_(\d+)'.*?(\d+) bytes spill stores, (\d+) bytes spill",
        (BUILD / f"src/cuda_{module}.log").read_text(),
        re.S,
    )
    wanted = [(name, str(card), "0", "0") for name in kernels for card in cards_of(module)]
    assert kernels
    assert sorted(report) == sorted(wanted)


@pytest.mark.parametrize("module", [name for name in MODULES if name.startswith("matmul")])
def test_two_blocks_of_each_matmul_fit_a_multiprocessor(module, tmp_path):
    """The limits are the programming guide's. From sm_80 on, each block takes 1 KiB more."""
    source = r"""
#include "gpu/registry.c"
#include <stdio.h>
int main(void) {
    for (int i = 0; i < KERNEL_COUNT; i++)
        printf("%s %d %d\n", gpu_kernels[i].symbol, gpu_kernel_threads(i),
               gpu_kernels[i].shared_bytes);
}"""
    program = tmp_path / "registry"
    command = ["cc", f"-I{SOURCE}", f"-I{SOURCE.parent}/include", "-xc", "-", "-o", program]
    subprocess.run(command, input=source, text=True, check=True)
    lines = map(str.split, subprocess.check_output(program, text=True).splitlines())
    launches = {symbol: (int(threads), int(shared)) for symbol, threads, shared in lines}
    report = re.findall(
        r"entry function '(\w+)' for 'sm_(\d+)'.*?Used (\d+) registers([^\n]*)",
        (BUILD / f"src/cuda_{module}.log").read_text(),
        re.S,
    )
    assert report
    for symbol, card, registers, rest in report:
        threads, shared = launches[symbol]
        shared += sum(map(int, re.findall(r"(\d+) bytes smem", rest))) + 1024 * (card != "75")
        assert 2 * threads * -(-int(registers) // 8) * 8 <= 65536, (symbol, card)
        assert 2 * shared <= (64 if card == "75" else 100) << 10, (symbol, card)


@pytest.mark.parametrize("module", MODULES)
def test_the_library_holds_each_cards_code_and_ptx_for_later_cards(module):
    image = (BUILD / f"src/cuda_{module}.fatbin").read_bytes()
    assert image in (BUILD / "src/libsard.so").read_bytes()
    entries, at = [], 16
    while at < len(image):
        kind, header_size, size, card = struct.unpack_from("<H2xIQ12xI", image, at)
        entries.append(({1: "ptx", 2: "sm"}[kind], card))
        at += header_size + size
    ptx = [("ptx", MODULES[module].start)] * (120 in MODULES[module])
    assert sorted(entries) == sorted(ptx + [("sm", card) for card in cards_of(module)])
