"""Each kernel against plain torch on the CPU, at an encoder's own sizes. That also compiles it, each in a thread."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tercet.checkpoints.architecture import Architecture
from tercet.data.batches import Batch
from tercet.model.attention import Attention, DistanceBias
from tercet.model.kernels.cuda.activation import activate
from tercet.model.kernels.cuda.adam import adam
from tercet.model.kernels.cuda.attention import FusedAttention
from tercet.model.kernels.cuda.linear import multiply
from tercet.model.kernels.cuda.norm import normalise
from tercet.model.kernels.linear import InPlaceLinear
from tercet.model.layers import MLP, AddNorm, LayerNorm, Linear
from tercet.model.packed import Packed

OFFSETS = np.array([0, 1, 21, 88, 128])
TOLERANCES = {torch.float32: 2e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}


@dataclass
class Check:
    config: Architecture
    device: torch.device
    dtype: torch.dtype
    learning: bool

    def attention(self) -> None:
        config, window = self.config, 8 if self.config.windows else None
        module: nn.Module = Attention(config.heads, window=window)
        if config.relative_buckets:
            module.table = nn.Parameter(torch.empty(config.relative_buckets, config.heads))

        def attend(module: Any, batch: Packed, qkv: Tensor) -> Tensor:
            return module(qkv, batch, DistanceBias(module.table, qkv.dtype) if config.relative_buckets else None)

        self._compare("attention", module, [3 * config.hidden], attend, attend)

    def norm(self) -> None:
        hidden = self.config.hidden
        if self.config.pre_norm:
            module: nn.Module = LayerNorm(self.config)
            return self._compare("norm", module, [hidden], lambda m, _, x: m(x), lambda m, b, x: normalise(m, x, b))
        module = AddNorm(self.config)
        module.before = nn.Parameter(torch.empty(hidden))
        return self._compare(
            "norm",
            module,
            [hidden, hidden],
            lambda module, _, x, residual: module(x + module.before, residual),
            lambda module, batch, x, residual: normalise(module, x, batch, module.before, residual),
        )

    def activation(self) -> None:
        def fused(mlp: MLP, _: Packed, x: Tensor) -> Tensor:
            return multiply(mlp.down, activate(mlp, multiply(mlp.up, x)[0]), biased=True)[0]

        self._compare("MLP", MLP(replace(self.config, hidden=64)), [64], lambda mlp, _, x: mlp(x), fused)

    def update(self) -> None:
        wanted = torch.rand(4, 1088, generator=torch.Generator().manual_seed(0))
        found, steps, one, zero = (t.to(self.device, copy=True) for t in (wanted, *torch.tensor([3.0, 1, 0])))
        rounded, rule = torch.empty_like(found[0], dtype=self.dtype), {"lr": 0.5, "weight_decay": 0.1, "eps": 1e-8}
        adam(list(found), rounded, True, (steps, one, one, zero), 0.5, 0.1, True, (0.9, 0.999), 1e-8)
        lists = [[buffer] for buffer in wanted] + [[], [steps.cpu()]]
        torch._fused_adamw_(*lists, beta1=0.9, beta2=0.999, amsgrad=False, maximize=False, **rule)  # type: ignore[call-overload]
        self._agree("optimiser", [*found, rounded], [*wanted, wanted[0]])

    def _compare(
        self,
        name: str,
        module: nn.Module,
        widths: list[int],
        plain: Callable[..., Tensor],
        fused: Callable[..., Tensor],
    ) -> None:
        random, tokens = torch.Generator().manual_seed(0), np.zeros(OFFSETS[-1], np.int64)
        batch = Batch(tokens, tokens, tokens, OFFSETS, np.arange(len(OFFSETS)))
        for parameter in module.eval().parameters():
            parameter.data.normal_(std=0.2, generator=random)
        inputs = [torch.randn(len(tokens), width, generator=random).to(self.dtype) for width in widths]
        twin = copy.deepcopy(module).to(self.device)
        for part in twin.modules():
            part.__class__ = {Linear: InPlaceLinear, Attention: FusedAttention}.get(type(part), type(part))

        def results(call: Callable[..., Tensor], own: nn.Module, packed: Packed) -> list[Any]:
            given = [x.to(packed.ids.device, packed.dtype, copy=True).requires_grad_() for x in inputs]
            # Torch would run every thread's backward pass, and so its compiling, on one thread.
            with torch.set_grad_enabled(self.learning), torch.autograd.set_multithreading_enabled(False):
                out = call(own, packed, *given)
                if not self.learning:
                    return [out]
                # Given a gradient to start from, torch would import SymPy, which takes seconds.
                (out * inputs[0][:, : out.shape[1]].flip(0).to(out)).sum().backward()
            return [out, *(tensor.grad for tensor in [*given, *own.parameters()])]

        found = results(fused, twin, Packed.of(batch, self.device, self.dtype, fused=True))
        self._agree(name, found, results(plain, module, Packed.of(batch, torch.device("cpu"))))

    def _agree(self, name: str, found: list[Tensor], wanted: list[Tensor]) -> None:
        for ours, plain in zip(found, wanted, strict=True):
            error = float((ours.detach().cpu().float() - plain.detach()).norm() / plain.detach().norm())
            # ReLU's slope jumps, so rounding its input flips a few values of the gradient outright.
            if not error < TOLERANCES[self.dtype] * (5 if self.config.activation == "relu" else 1):
                raise ArithmeticError(f"the {name} kernel is off by {error:.1e} from plain torch.")


def check(config: Architecture, device: torch.device, dtype: torch.dtype, learning: bool) -> None:
    """Raises if a kernel does not compile, or gives a wrong result."""
    own = Check(config, device, dtype, learning)

    def run(part: Callable[[], None]) -> None:
        with torch.cuda.device(device.index if device.type == "cuda" else -1):
            part()

    parts = [own.attention, own.norm, own.activation] + [own.update] * learning
    with ThreadPoolExecutor(len(parts) if device.type == "cuda" else 1) as threads:  # the interpreter has one grid
        list(threads.map(run, parts))
