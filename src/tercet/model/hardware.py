"""Which device and arithmetic to use. Choices follow the hardware's features, never a timing, so that runs repeat."""

import functools

import torch

from tercet.errors import TercetError
from tercet.launch import launch
from tercet.model.process import survive_fork

# What activations are kept in. Under int8 only the products are in bytes.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.bfloat16}


def choose_device(name: str | None) -> torch.device:
    survive_fork()  # all work with torch begins here
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise TercetError(f"Unknown device {name!r}. Use cpu, cuda, cuda:N or mps.") from None
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", launch().local_rank)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise TercetError(f"This machine has no device {name!r} that torch can use. Try --device cpu.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Whether the device multiplies bf16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and _onednn_on_avx512("avx512_bf16", "amx_bf16")


def choose_precision(precision: str, device: torch.device) -> str:
    if precision == "fp16" and device.type != "cuda":
        raise TercetError(f"fp16 needs an NVIDIA GPU, and the device is {device}. Use fp32 or bf16.")
    if precision == "int8" and device.type != "cpu":
        raise TercetError(f"int8 training is for a CPU, and the device is {device}. Leave precision at auto.")
    if precision != "auto":
        return precision
    tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
    return "bf16" if has_bf16(device) else "fp16" if tensor_cores else "fp32"


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    return DTYPES[choose_precision(precision, device)]


@functools.cache
def splits_fp32(device: torch.device) -> bool:
    """Whether three products in half precision, summed in fp32, are clearly faster than one in fp32.

    By the published peaks, half precision is 8 times as fast as fp32, or more, on the V100, T4, A100, H100 and B200.
    It is 2 to 4 times as fast on GeForce cards and on their relatives, and no faster before Volta.
    """
    if device.type != "cuda":
        return True  # under Triton's interpreter, which is there to test this
    major, minor = torch.cuda.get_device_capability(device)
    return (
        (major, minor) in ((7, 0), (8, 0), (9, 0)) or major == 10 or "T4" in torch.cuda.get_device_name(device).split()
    )


def prefers_int8(device: torch.device) -> bool:
    """Whether the int8 kernels are the fastest products here. They need AVX2, and AMX's bf16 has the higher peak."""
    return device.type == "cpu" and _vectors() in ("AVX2", "AVX512") and not _onednn_on_avx512("amx_bf16")


@functools.cache
def prefers_onednn() -> bool:
    """Torch's fp32 products go to MKL, which leaves AVX-512 unused on AMD. Only AMD has SSE4a."""
    return _onednn_on_avx512("sse4a")


@functools.cache
def has_blocked_products() -> bool:
    """Whether oneDNN can use a weight that was laid out beforehand. That beats MKL, which lays it out each time."""
    return torch.backends.mkldnn.is_available() and _vectors() in ("AVX2", "AVX512")


def _vectors() -> str:
    """The widest vector instructions that torch uses, which the variable ATEN_CPU_CAPABILITY can lower."""
    return torch.backends.cpu.get_cpu_capability()


def _onednn_on_avx512(*any_feature: str) -> bool:
    features = torch.cpu.get_capabilities()
    usable = torch.backends.mkldnn.is_available() and _vectors() == "AVX512"
    return usable and any(features.get(name) for name in any_feature)
