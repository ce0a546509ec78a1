"""The parts of the check. Each runs in a process of its own, so that a crash, a hang or a CUDA
error, which lasts as long as its process, loses no other part."""

import fnmatch

TACTICS = {"cuda": ("tiled", "mma", "cublaslt", "cudnn"), "opencl": ("tiled",)}
LIBRARIES = ("cublaslt", "cudnn")
VISION = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "vit_b_16")
NETWORKS = (*VISION, "bert-base", "gpt2")
TIMED = ("resnet18", "resnet50", "bert-base")
PEERS = ("eager", "graphs", "compile", "onnxruntime", "tensorrt")
# compute-sanitizer's tools, under which the part `kernels` runs again.
SANITIZERS = ("memcheck", "racecheck", "synccheck")
NAMES = (
    "kernels",
    "self-check",
    *SANITIZERS,
    "decode:int4",
    "decode:float16",
    *NETWORKS,
    "tensorrt-api",
    "torch-backend",
    *(f"{network}:{peer}" for peer in PEERS for network in TIMED),
)


def select(patterns: list[str]) -> list[str]:
    selected: list[str] = []
    for pattern in patterns:
        if not (matches := fnmatch.filter(NAMES, pattern)):
            raise ValueError(f"no part matches '{pattern}'; the parts are {' '.join(NAMES)}")
        selected += matches
    return list(dict.fromkeys(selected))
