"""Simulate the next assay on the device."""

from typing import NamedTuple

import numpy as np
import torch

from .._config import ModelConfig
from .._model.features import Outputs
from .batches import SparseRows
from .device import copy_to_device
from .training_set import TrainingSet

CHUNK_VALUE_COUNT = 2**21  # bounds the temporaries of a simulation


class SimulatedCells(NamedTuple):
    """Cells in random order, each as another assay would measure it."""

    values: torch.Tensor  # counts divided by the depth of the cell's assay, or noisy values
    labels: Outputs
    label_weights: Outputs


def simulate_assay(
    training_set: TrainingSet, cell_count: int, config: ModelConfig, generator: torch.Generator, device: torch.device
) -> SimulatedCells:
    """Draw `cell_count` cells by their sampling weights, and add the noise of an assay to each."""
    matrix = SparseRows(training_set.values, training_set.sampling_weights, device)
    unit, corrections = (copy_to_device(array, device) for array in training_set.correction)
    gene_count = training_set.values.shape[1]
    mean_count = float((training_set.sampling_weights @ training_set.values).mean())
    depth = config.assay_depth * min(config.max_mean_count / max(mean_count, 1e-30), 1)

    rows, chunks = matrix.sample_rows(cell_count, generator), []
    for chunk in rows.tensor_split(int(np.ceil(cell_count * gene_count / CHUNK_VALUE_COUNT))):
        values, correction = matrix.densify_rows(chunk), corrections[unit[chunk]]
        if training_set.noise_sd is None:
            chunks.append(measure_counts(values * correction, depth, config, generator))
        else:
            chunks.append(torch.normal(values + correction, training_set.noise_sd, generator=generator))
    labels, label_weights = (
        Outputs(*(copy_to_device(array, device)[rows] for array in arrays))
        for arrays in (training_set.labels, training_set.label_weights)
    )
    return SimulatedCells(torch.cat(chunks), labels, label_weights)


def measure_counts(rates: torch.Tensor, depth: float, config: ModelConfig, generator: torch.Generator) -> torch.Tensor:
    """Add spillover, efficiencies and a new depth to `rates`, whose rows are in random order, and sample counts."""

    def draw_factors(shape: tuple[int, ...], sd: float) -> torch.Tensor:
        """Draw lognormal factors with mean 1."""
        return rates.new_empty(shape).normal_(-(sd**2) / 2, sd, generator=generator).exp_()

    per_cell = (len(rates), 1)
    spillover = rates.new_empty(per_cell).uniform_(0, 2 * config.spillover, generator=generator)
    # Half of the spillover comes from one neighbor, and half from the whole tissue.
    rates = torch.lerp(rates, (rates.roll(1, dims=0) + rates.mean(dim=0)) / 2, spillover)
    rates = rates * draw_factors(rates.shape, config.efficiency_sd) * draw_factors(per_cell, config.cell_depth_sd)
    assay_depths = depth * draw_factors(per_cell, config.assay_depth_sd)
    return torch.poisson(rates * assay_depths, generator=generator) / assay_depths
