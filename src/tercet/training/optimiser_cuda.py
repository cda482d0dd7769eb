"""The optimiser on a GPU, through a fused kernel."""

from torch import Tensor

from tercet.model.kernels.cuda.adam import adam
from tercet.training.optimiser import BETAS, EPSILON, Optimiser
from tercet.training.weights import ParameterGroup


class CudaOptimiser(Optimiser):
    def update(self, group: ParameterGroup, excess: Tensor | None, master: Tensor, *buffers: Tensor) -> None:
        # Where there is nothing to round, any tensor of that type spares compiling the kernel a second way.
        rounded = buffers[3] if group.matrix else self.weights.rounded
        assert rounded is not None
        scalars = self.steps, self.factor, master.new_ones(()) if excess is None else excess, self.overflow
        decay, decoupled = self.settings.weight_decay * group.decays, self.settings.optimizer == "adamw"
        adam([master, *buffers[:3]], rounded, group.matrix, scalars, group.rate, decay, decoupled, BETAS, EPSILON)
