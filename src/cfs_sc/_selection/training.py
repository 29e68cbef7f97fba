"""Train the default method's network: first together with the gates, and then on the finished panel."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from .._config import ModelConfig
from .._model.features import CountTransform, Outputs
from .._model.panel_model import Readout
from .._settings import Training
from .assay import SimulatedCells, simulate_assay
from .candidates import Candidates
from .device import copy_to_device, limit_threads
from .gates import BudgetedGates
from .history import History
from .layers import Dense, copy_finite_values, create_network
from .loop import create_generator, train_model
from .training_set import TrainingSet


class PanelTrainer:
    """Holds the network and its training set, whose last columns are those that gates may close."""

    def __init__(
        self,
        training_set: TrainingSet,
        settings: Training,
        config: ModelConfig,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.training_set, self.settings, self.config, self.device = training_set, settings, config, device
        self.generator = create_generator(rng, device)
        widths = [training_set.values.shape[1], *settings.hidden_widths, sum(training_set.widths)]
        self.network = create_network(widths, self.generator).to(device)
        self.layers = [module for module in self.network if isinstance(module, Dense)]
        self.transform = CountTransform(config.depth_exponent, config.min_relative_depth, config.count_scale)
        self.replica_count = config.gpu_replica_count if device.type == "cuda" else 1
        self.batch_rows = torch.arange(settings.batch_size * self.replica_count, device=device)
        self.is_warm = False

    @limit_threads()
    def train_gates(self, candidates: Candidates, head_weights: Outputs) -> tuple[np.ndarray, History]:
        """Return the candidates that stay open, and the history."""
        config = self.config
        cells = self._simulate_cells(config.gate_noise_fraction)
        gates = BudgetedGates(candidates, self.settings, config, self.generator, self.device)
        # No cell is divided by its depth, which would pass on the counts of genes whose gates are closed.
        inputs = self._standardize(cells.values.log1p() if self.training_set.noise_sd is None else cells.values)[0]
        fixed_count = inputs.shape[1] - len(candidates.indices)
        rewards = copy_to_device(
            candidates.gains * config.search_gain_weight * bool(head_weights.condition), self.device
        )
        head_weights = self._copy_head_weights(head_weights)

        def compute_loss(step: torch.Tensor, temperature: torch.Tensor) -> torch.Tensor:
            draws = step * len(self.batch_rows) + self.batch_rows
            (mask, probabilities), rows = gates(step, temperature, draws), draws % len(inputs)
            if fixed_count:
                mask = nn.functional.pad(mask, (fixed_count, 0), value=1)
            # The reward adds its gradient, and leaves the recorded loss to the network.
            reward = probabilities @ rewards
            loss = self._compute_loss(inputs.index_select(0, rows) * mask, cells, rows, head_weights)
            return loss - (reward - reward.detach())

        model = nn.ModuleList([gates, self.network])
        history = train_model(
            model, compute_loss, self.settings, gates, weight_decay=self.config.weight_decay, is_static=True
        )
        self.is_warm = True
        return gates.select_columns(), history

    def keep_genes(self, genes: np.ndarray) -> None:
        """Reduce the network's inputs to `genes`, in that order."""
        order = np.argsort(self.training_set.genes)
        columns, layer = order[np.searchsorted(self.training_set.genes, genes, sorter=order)], self.layers[0]
        layer.weight = nn.Parameter(layer.weight.detach()[copy_to_device(columns, self.device)])
        self.training_set = self.training_set.take_columns(columns)

    @limit_threads()
    def train_readout(self) -> Readout:
        """Train the network on all of its inputs, and return it as arrays on the host."""
        cells, config, widths = self._simulate_cells(1), self.config, self.training_set.widths
        is_counts = self.training_set.noise_sd is None
        counts = features = cells.values
        if is_counts:
            counts = self.transform.normalize_counts(cells.values / (cells.values.mean() + 1e-30))
            features = counts.log1p()
        inputs, center, scale = self._standardize(features)
        program_weights = np.full(widths.program, config.readout_program_weight / max(widths.program, 1))
        head_weights = self._copy_head_weights(Outputs(1, config.readout_condition_weight, program_weights, 0))

        def compute_loss(step: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
            rows = (step * len(self.batch_rows) + self.batch_rows) % len(inputs)
            return self._compute_loss(inputs.index_select(0, rows), cells, rows, head_weights)

        step_count = int(np.ceil(self.settings.steps * (config.fine_tuning_fraction if self.is_warm else 1)))
        settings = replace(self.settings, steps=step_count)
        train_model(
            self.network, compute_loss, settings, weight_decay=config.weight_decay, decay_rate=True, is_static=True
        )
        profiles = (self._average_classes(values, cells) for values in (counts, features))
        return Readout(self._export_layers(center, scale), self.transform if is_counts else None, *profiles)

    def _simulate_cells(self, noise_fraction: float) -> SimulatedCells:
        config, cell_count = self.config, self.config.simulated_cell_count * self.replica_count
        config = replace(
            config, efficiency_sd=noise_fraction * config.efficiency_sd, spillover=noise_fraction * config.spillover
        )
        return simulate_assay(self.training_set, cell_count, config, self.generator, self.device)

    def _standardize(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the network's inputs, and their center and scale. One scale for all keeps faint genes faint."""
        center = features.mean(dim=0)
        centered = features - center
        scale = (centered.square().mean() + 1e-30).sqrt() / self.config.input_sd
        return centered.div_(scale), center, scale

    def _copy_head_weights(self, weights: Outputs) -> Outputs:
        return weights._replace(program=copy_to_device(weights.program, self.device))

    def _compute_loss(
        self, features: torch.Tensor, cells: SimulatedCells, rows: torch.Tensor, head_weights: Outputs
    ) -> torch.Tensor:
        """Sum the heads' weighted losses: squared error for the programs, and cross-entropy for the others."""
        outputs, losses = self.network(features).split(list(self.training_set.widths), dim=1), []
        for name, output, labels, cell_weights, weight in zip(
            Outputs._fields, outputs, cells.labels, cells.label_weights, head_weights, strict=True
        ):
            if name == "program":
                errors = (output - labels.index_select(0, rows)).square() @ weight
            elif weight and output.shape[1] > 1:
                errors = weight * cross_entropy(output, labels.index_select(0, rows), reduction="none")
            else:
                continue
            losses.append(errors @ cell_weights.index_select(0, rows))
        return torch.stack(losses).sum() / len(rows)

    def _average_classes(self, values: torch.Tensor, cells: SimulatedCells) -> np.ndarray:
        """Return the mean of `values` in each state and group. A group that lacks a state gets the other's mean."""
        widths, labels = self.training_set.widths, cells.labels
        in_state = (labels.state == torch.arange(widths.state, device=self.device)[:, None]) * cells.label_weights.state
        in_group = (labels.condition > 0) == torch.arange(min(widths.condition, 2), device=self.device)[:, None]
        membership = in_state[:, None] * (in_group + 1e-6)
        return (membership @ values / (membership.sum(dim=2, keepdim=True) + 1e-30)).cpu().numpy()

    @torch.no_grad()
    def _export_layers(self, center: torch.Tensor, scale: torch.Tensor) -> list[tuple[np.ndarray, np.ndarray]]:
        """Fold the standardization into the first layer, and drop the subtypes, which only guide the gates."""
        layers: list[tuple[torch.Tensor, torch.Tensor]] = [(layer.weight, layer.bias) for layer in self.layers]
        first_weights, output_count = layers[0][0] / scale, sum(self.training_set.widths[:-1])
        layers[0] = first_weights, layers[0][1] - center @ first_weights
        layers[-1] = layers[-1][0][:, :output_count], layers[-1][1][:output_count]
        return [(copy_finite_values(weights), copy_finite_values(biases)) for weights, biases in layers]
