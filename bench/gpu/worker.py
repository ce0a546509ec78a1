"""Runs one part. Arguments: PROVIDER TACTICS small|full FOLDER PART, where FOLDER holds exports."""

import sys
from pathlib import Path

import sard
from bench.gpu import decoding, kernel_checks, tensorrt_checks
from bench.gpu.report import SkippedError, print_result, run_checks


def describe_device(provider: str, is_small: bool) -> str:
    """Exits if the provider has no device."""
    try:
        sard.OrtValue.ortvalue_from_shape_and_type([1], "float32", provider)
    except Exception as failure:
        sys.exit(str(failure))
    status = sard._providers.status_of(sard._providers.LONG_NAMES[provider])
    if "stand-in" in status.description and not is_small:
        sys.exit("This CUDA driver is the stand-in for tests; take it out of LD_LIBRARY_PATH.")
    return status.description if status.available else "a device that is not a GPU"


def run_network(part: str, provider: str, tactics: list[str], is_small: bool, folder: Path) -> None:
    """Imports the modules that need PyTorch only here, since the other parts work without it."""
    import torch

    from bench.gpu import contenders, network_checks, networks, timing

    name, _, peer = part.partition(":")
    if peer:
        contenders.require(peer)
    sizes = networks.SMALL if is_small else networks.FULL
    if part == "tensorrt-api":
        if provider != "cuda":
            raise SkippedError("TensorRT's API takes CUDA's addresses")
        path = networks.export("resnet50", sizes, folder).single.path
        # PyTorch does not take the stand-in for a GPU.
        memory = "driver" if is_small and not torch.cuda.is_available() else "torch"
        run_checks(tensorrt_checks.checks(path, sizes.batches, sizes.image, memory))
        return
    forms = networks.export(name, sizes, folder)
    if peer:
        timing.time_network(provider, peer, forms)
    else:
        run_checks(network_checks.checks(provider, tactics, forms))


def check_torch_backend(provider: str, is_small: bool) -> None:
    from bench.gpu import compiled_checks, contenders, networks

    if provider == contenders.TORCH_DEVICE == "cuda":
        run_checks(compiled_checks.checks(networks.SMALL if is_small else networks.FULL, "cuda"))
    else:
        print_result("skip", "torch-backend", "it needs CUDA, in Sard and in PyTorch")


def main(provider: str, listed_tactics: str, size: str, folder: str, part: str) -> None:
    if provider == "cuda":
        sard.preload_dlls()
    print(f"{provider}: {describe_device(provider, size == 'small')}")
    tactics = listed_tactics.split(",")
    if part == "kernels":
        run_checks(kernel_checks.checks(provider, tactics))
    elif part == "self-check":
        run_checks([(part, lambda: kernel_checks.check_automatic_choice(provider, tactics))])
    elif part == "torch-backend":
        check_torch_backend(provider, size == "small")
    elif part.startswith("decode:"):
        decoding.time_decoders(provider, part.partition(":")[2], size == "small", Path(folder))
    else:
        try:
            run_network(part, provider, tactics, size == "small", Path(folder))
        except SkippedError as reason:
            print_result("skip", part, reason)


if __name__ == "__main__":
    main(*sys.argv[1:])
