"""The layers that every method shares. They draw from their own generator, never from torch's global one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import nn
from torch.utils.checkpoint import checkpoint

# Each of a step's few tensors of gate noise stays within 128 MB.
MAX_NOISE_VALUES = 2**25


def draw_uniform(shape: Sequence[int], generator: torch.Generator) -> torch.Tensor:
    """Draw from [0, 1) on the generator's device."""
    return torch.rand(tuple(shape), generator=generator, device=generator.device, dtype=torch.float32)


class Dense(nn.Module):
    """A linear layer. `nn.Linear` would draw its weights from the global generator."""

    def __init__(self, input_width: int, output_width: int, generator: torch.Generator) -> None:
        super().__init__()
        shapes = (input_width, output_width), (output_width,)
        self.weight, self.bias = (nn.Parameter((2 * draw_uniform(s, generator) - 1) / input_width**0.5) for s in shapes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Apply the layer to a batch of rows."""
        return torch.addmm(self.bias, x, self.weight)


def create_network(widths: Sequence[int], generator: torch.Generator) -> nn.Sequential:
    """Return a multilayer perceptron with ReLU between its layers."""
    layers = [layer for pair in pairwise(widths) for layer in (Dense(*pair, generator), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Gates(nn.Module):
    """Logits that the training loop updates at the gates' own learning rate."""

    adam_epsilon = 1e-8

    def __init__(self, logits: torch.Tensor) -> None:
        super().__init__()
        self.logits = nn.Parameter(logits)
        self.sharpness = logits.new_zeros(())  # 1 when every gate has settled


def copy_finite_values(tensor: torch.Tensor) -> np.ndarray:
    """Return a trained `tensor` on the host, or raise a FloatingPointError if a value is not finite."""
    if not np.isfinite(values := tensor.detach().cpu().numpy().copy()).all():
        raise FloatingPointError("Training diverged. Lower the learning rates, or scale the values down.")
    return values


class ConcreteGates(Gates):
    """Each gate is a relaxed one-hot choice among the input columns (Balin et al. 2019)."""

    def __init__(self, logits: torch.Tensor, generator: torch.Generator, *, noise_per_cell: bool) -> None:
        super().__init__(logits)
        self.generator, self.noise_per_cell = generator, noise_per_cell
        # On the host, as reading a seed from the device would wait for it.
        self.seed_rng = np.random.default_rng([generator.initial_seed(), *logits.shape])

    def forward(self, x: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
        """Pass a batch of cells through freshly sampled gates."""
        cell_count = max(MAX_NOISE_VALUES // self.logits.numel(), 1)
        if not self.noise_per_cell or len(x) <= cell_count:
            return self._apply_gates(x, temperature, self.generator)

        def apply_seeded_gates(cells: torch.Tensor, seed: int) -> torch.Tensor:
            return self._apply_gates(cells, temperature, torch.Generator(x.device).manual_seed(seed))

        # The noise of a few cells is held at a time, and drawn again from its seed for the gradients.
        parts = x.split(cell_count)
        seeds = self.seed_rng.integers(2**62, size=len(parts)).tolist()
        options: dict = {"use_reentrant": False, "preserve_rng_state": False}
        return torch.vstack(
            [checkpoint(apply_seeded_gates, *part, **options) for part in zip(parts, seeds, strict=True)]
        )

    def _apply_gates(self, x: torch.Tensor, temperature: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        shape = (len(x), *self.logits.shape) if self.noise_per_cell else self.logits.shape
        negative_gumbel = draw_uniform(shape, generator).clamp_(min=1e-20).log_().neg_().log_()
        gates = torch.softmax((self.logits - negative_gumbel) / temperature, dim=-1)
        self.sharpness = gates.detach().amax(dim=-1).mean()
        return torch.einsum("cg,ckg->ck", x, gates) if self.noise_per_cell else x @ gates.T

    def gate_trailing_columns(self, x: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
        """Pass on the leading columns, which no gate covers, and gate the rest."""
        fixed_count = x.shape[1] - self.logits.shape[1]
        return (
            torch.hstack([x[:, :fixed_count], self(x[:, fixed_count:], temperature)])
            if fixed_count
            else self(x, temperature)
        )

    def select_columns(self) -> np.ndarray:
        """Give each gate a column of its own, so that their joint probability is highest."""
        return linear_sum_assignment(copy_finite_values(self.logits.log_softmax(dim=1)), maximize=True)[1]
