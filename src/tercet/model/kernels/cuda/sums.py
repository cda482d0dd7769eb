"""Where a kernel adds the gradients of the small weights."""

import torch
from torch import Tensor

from tercet.model.kernels.linear import gradient


def sums_for(parameters: tuple[Tensor | None, ...], wanted: tuple[bool, ...]) -> list[Tensor | None]:
    """Each parameter's `.grad`. A frozen one gets scratch memory, which spares compiling the kernel another way."""
    return [
        None if parameter is None else gradient(parameter) if learns else torch.empty_like(parameter)
        for parameter, learns in zip(parameters, wanted, strict=True)
    ]
