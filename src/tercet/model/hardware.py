"""Which device and arithmetic to use. Choices follow the hardware's features, never a timing, so that runs repeat."""

import functools

import torch

from tercet.errors import TercetError
from tercet.launch import launch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str | None) -> torch.device:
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
    return device.type == "cpu" and _onednn_and("avx512_bf16", "amx_bf16")


def choose_precision(precision: str, device: torch.device) -> str:
    if precision == "fp16" and device.type != "cuda":
        raise TercetError(f"fp16 needs an NVIDIA GPU, and the device is {device}. Use fp32 or bf16.")
    if precision != "auto":
        return precision
    tensor_cores = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 0)
    return "bf16" if has_bf16(device) else "fp16" if tensor_cores else "fp32"


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    return DTYPES[choose_precision(precision, device)]


@functools.cache
def prefers_onednn() -> bool:
    """Torch's fp32 products go to MKL, which runs at half speed on AMD. Only AMD has SSE4a."""
    return _onednn_and("sse4a")


def _onednn_and(*any_feature: str) -> bool:
    features = torch.cpu.get_capabilities()
    return torch.backends.mkldnn.is_available() and any(features.get(name) for name in any_feature)
