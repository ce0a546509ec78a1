"""The GPU's kernels and CUDA's modules, as their lists in the source give them."""

import re
from pathlib import Path

GPU = Path(__file__).parents[2] / "src/gpu"

# The architectures that load each module.
MODULES = {
    name: range(int(least), int(most) + 1)
    for name, least, most in re.findall(
        r"^CUDA_MODULE\((\w+), (\d+), (\d+)", (GPU / "cuda/kernels/modules.inc").read_text(), re.M
    )
}
# The module of each kernel.
KERNELS = {
    entry.split(",")[0]: (re.findall(r"MODULE_(\w+)", entry) or ["shared"])[0]
    for entry in (GPU / "kernels/list.h").read_text().split("\nGPU_KERNEL(")[1:]
}


def kernels_on(architecture):
    return [name for name, module in KERNELS.items() if architecture in MODULES[module]]
