"""Binary concrete gates under a budget: one gate for each candidate gene."""

import numpy as np
import torch

from .._config import ModelConfig
from .._settings import Training
from .candidates import Candidates
from .device import copy_to_device
from .layers import Gates, copy_finite_values

NOISE_ROW_COUNT = 2053  # a prime, so that a cell meets other noise in each epoch
INITIAL_NEWTON_STEPS = 20


class BudgetedGates(Gates):
    """In each group of candidates, the expected number of open gates falls to the group's number of slots."""

    # With gradients scaled to a root mean square of 1, this keeps Adam from amplifying those of useless genes.
    adam_epsilon = 1.0

    def __init__(
        self,
        candidates: Candidates,
        settings: Training,
        config: ModelConfig,
        generator: torch.Generator,
        device: torch.device,
    ) -> None:
        logits = candidates.in_start * config.start_logit * settings.start_temperature
        super().__init__(copy_to_device(logits, device))
        self.logits.register_hook(lambda gradient: gradient / (gradient.square().mean().sqrt() + 1e-20))
        self.candidates, self.gate_slope = candidates, config.gate_slope
        membership = candidates.group == np.arange(len(candidates.slot_counts))[:, None]
        first_budgets = np.minimum(config.initial_budget, (1 + membership.sum(axis=1) / candidates.slot_counts) / 2)
        remaining = np.maximum(1 - np.arange(settings.steps) / (config.budget_decay_fraction * settings.steps), 0)
        self.budgets = copy_to_device(candidates.slot_counts * first_budgets ** remaining[:, None], device)
        self.membership = copy_to_device(membership, device)
        self.offsets = self.budgets.new_zeros(len(membership))
        self.noise = self.budgets.new_empty((NOISE_ROW_COUNT, len(logits))).uniform_(generator=generator).logit_(1e-6)
        for _ in range(INITIAL_NEWTON_STEPS):
            self._update_offsets(self.logits / settings.start_temperature, self.budgets[0])

    def forward(
        self, step: torch.Tensor, temperature: torch.Tensor, draws: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a 0/1 mask for each index in `draws`, and each gate's probability of being open."""
        logits = self.logits / temperature
        slopes = self._update_offsets(logits, self.budgets.index_select(0, step)[0])
        # This term is zero, and its gradient keeps each group's sum constant.
        drift = slopes @ logits
        logits = logits + (self.offsets - (drift - drift.detach())) @ self.membership
        noise = self.noise.index_select(0, draws % NOISE_ROW_COUNT)
        relaxed, probabilities = torch.sigmoid(self.gate_slope * (logits + noise)), logits.sigmoid()
        self.sharpness = (probabilities @ probabilities / probabilities.sum()).detach()
        # Straight-through: the network sees closed gates, and so cannot undo them with large weights.
        return relaxed + (relaxed.round() - relaxed).detach(), probabilities

    def select_columns(self) -> np.ndarray:
        """Return the candidates with the highest logits in each group, ascending."""
        order = np.argsort(-copy_finite_values(self.logits), kind="stable")
        groups = enumerate(self.candidates.slot_counts)
        return np.sort(np.concatenate([order[self.candidates.group[order] == code][:count] for code, count in groups]))

    @torch.no_grad()
    def _update_offsets(self, logits: torch.Tensor, budgets: torch.Tensor) -> torch.Tensor:
        """Take one Newton step toward `budgets`. Return each gate's fraction of its group's derivative."""
        probabilities = torch.sigmoid(logits + self.offsets @ self.membership)
        slopes = self.membership * (probabilities * (1 - probabilities) + 1e-9)
        totals = slopes.sum(dim=1)
        self.offsets += ((budgets - self.membership @ probabilities) / (totals + 0.01)).clamp(-1, 1)
        return slopes / totals[:, None]
