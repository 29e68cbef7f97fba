"""Make the cells comparable: one depth, a few components, and a state for each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from .._arrays.moments import compute_moments
from .._config import ModelConfig
from .._request.design import Design
from .._wording import arg
from .ambient import find_ambient_genes
from .depth import match_depths
from .embedding import embed_cells
from .states import States, assign_labeled_states, cluster_states


@dataclass(frozen=True)
class PreprocessedData:
    """The input of the statistics and of the objective."""

    design: Design  # its rows are those of the arrays here
    values: sp.csr_array
    counts: sp.csr_array | None  # after depth matching. `None` where the values are used as given
    retention_rates: np.ndarray  # per cell: the fraction of its counts that depth matching kept
    signal: np.ndarray  # per gene: it counts toward depth
    is_variable: np.ndarray  # per gene
    ridge: float  # the variance that the next assay is assumed to add to each gene
    components: np.ndarray
    states: States
    is_ambient: np.ndarray  # shared states x genes
    config: ModelConfig

    @cached_property
    def informative(self) -> np.ndarray:
        """Mark the genes that describe the contrast."""
        return self.signal & self.is_variable


def preprocess_cells(
    matrix: sp.csr_array,
    design: Design,
    signal: np.ndarray,
    is_hemoglobin: np.ndarray,
    rng: np.random.Generator,
    config: ModelConfig,
    *,
    is_counts: bool,
) -> PreprocessedData:
    """Find states on roughly matched depths, then match the depths within each state."""
    is_variable = compute_moments(matrix).variance[0] > 0
    if not (informative := signal & is_variable).any():
        raise ValueError(
            f"Every gene is constant in these cells, so there is nothing to select. Check {arg('layer', ...)}."
        )
    values, counts, rates = matrix, None, np.ones(len(design))
    if is_counts:
        values, counts, rates = match_depths(matrix, design, signal, design.cell_type, rng, config)
    min_group_size = int(np.bincount(design.is_target).min())
    state_config = replace(config, use_rare_components=False)
    components = embed_cells(values, counts, informative, min_group_size, rng, state_config)
    if design.cell_type is None:
        states = cluster_states(components, design, rng, config)
    else:
        states = assign_labeled_states(components, design, design.cell_type, config)
    is_ambient = np.zeros((states.shared_count, len(signal)), bool)
    if is_counts:
        del values, counts  # frees two copies of the sample before the next two are made
        is_ambient = find_ambient_genes(matrix, signal, design, states.shared, is_hemoglobin, config)
        values, counts, rates = match_depths(matrix, design, signal, states.shared, rng, config)
        components = embed_cells(values, counts, informative, min_group_size, rng, config)
    variance = compute_moments(values).variance[0][informative]
    ridge = config.ridge_fraction * float(variance @ variance / (variance.sum() + 1e-300)) or 1.0
    return PreprocessedData(
        design, values, counts, rates, signal, is_variable, ridge, components, states, is_ambient, config
    )
