"""Whether the fused kernels can be used. They are compiled and checked in the background, while weights load."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor, wait

import torch

from tercet.checkpoints.architecture import Architecture
from tercet.console import warn
from tercet.model.attention import Attention
from tercet.model.encoder import Layer
from tercet.model.kernels import Kernels
from tercet.model.kernels.attention import FastAttention

# By encoder, device, precision, and whether the backward pass is wanted too.
_checks: dict[tuple[Architecture, torch.device, torch.dtype, bool], Future[None]] = {}
_warn_once = functools.cache(warn)


def prepare(config: Architecture | None, device: torch.device, dtype: torch.dtype, learning: bool = False) -> bool:
    """Begin the check, and say whether there are kernels to check. Training in fp32 is left to plain torch."""
    if config is None or device.type != "cuda" or torch.version.hip or (learning and dtype == torch.float32):
        return False
    if (key := (config, device, dtype, learning)) not in _checks:
        covering = _checks.get((config, device, dtype, True))
        _checks[key] = covering or ThreadPoolExecutor(1).submit(_check, *key)
    return True


def cuda_kernels(
    config: Architecture | None, device: torch.device, dtype: torch.dtype, learning: bool = False
) -> Kernels:
    """The fused kernels, or none if they do not apply or failed their check. They act on a `fused` batch only."""
    if config is None or not prepare(config, device, dtype, learning):
        return {}
    wait(list(_checks.values()))  # all of them: none may use the device while a graph is recorded
    if error := _checks[config, device, dtype, learning].exception():
        reason = (str(error).strip() or repr(error)).splitlines()[-1]
        _warn_once(f"The fused GPU kernels cannot be used, so this runs more slowly: {reason}")
        return {}
    return table()


def table() -> Kernels:
    from tercet.model.kernels.cuda.attention import FusedAttention
    from tercet.model.kernels.cuda.layer import FusedLayer

    return {Layer: FusedLayer, Attention: FusedAttention, FastAttention: FusedAttention}


def _check(config: Architecture, device: torch.device, dtype: torch.dtype, learning: bool) -> None:
    from tercet.model.kernels.cuda.check import check

    check(config, device, dtype, learning)
