"""Remove from the training cells what a new donor would not share, so that the network cannot learn donors."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.moments import build_averaging_matrix, compute_moments
from .._preprocessing.preprocess import PreprocessedData
from .._stats.mean_differences import MeanDifferences
from .._stats.pseudobulk import ALL


class DonorCorrection(NamedTuple):
    """A factor for counts, or a summand for other values, for each stratum in each state."""

    unit: np.ndarray  # per cell: its row of `table`
    table: np.ndarray  # units x genes


def estimate_donor_correction(
    data: PreprocessedData, values: sp.csr_array, genes: np.ndarray, differences: MeanDifferences | None
) -> DonorCorrection:
    """Move each stratum to the mean of its condition and state, and shrink the difference between the groups."""
    design, config, state = data.design, data.config, data.states.shared
    # A novel type keeps its own mean.
    subset = combine_codes(state, data.states.novel + 1)
    unit = design.encode_units(subset)
    first, sizes, masses = find_first_indices(unit), np.bincount(unit)[:, None], np.bincount(unit, design.weights)
    means = compute_moments(values, unit).mean
    pool = (subset if differences is None else combine_codes(subset, design.condition))[first]
    expected = (build_averaging_matrix(pool, masses) @ means)[pool]

    excess = np.zeros_like(means)  # the part of the difference from the other group that is not credible
    if differences is not None:
        group = 2 * state[first] + design.is_target[first]
        membership = (np.arange(2 * data.states.shared_count)[:, None] == group) * masses
        group_means = membership @ means / (membership.sum(axis=1, keepdims=True) + 1e-300)
        if data.counts is not None:
            group_means = np.log(group_means + config.min_fold_level)
        retained = _compute_retained_fractions(differences, genes, data.states.shared_count)[state[first]]
        excess = (
            (group_means[group] - group_means[group ^ 1]) * (1 - retained) * membership.any(axis=1)[group ^ 1, None]
        )
    if data.counts is None:
        return DonorCorrection(unit, (expected - means) * sizes / (sizes + config.donor_prior_count) - excess / 2)
    factors = (sizes * expected + config.donor_prior_count) / (sizes * means + config.donor_prior_count)
    # Zeros cannot be scaled up, so the higher group is scaled down.
    return DonorCorrection(unit, factors * np.exp(-np.maximum(excess, 0)))


def _compute_retained_fractions(differences: MeanDifferences, genes: np.ndarray, state_count: int) -> np.ndarray:
    """Return for each state the fraction of each gene's difference that its best contrast there supports."""
    weights = np.zeros((state_count, len(genes)))
    for contrast, row in zip(differences.contrasts, differences.shrinkage_weights[:, genes], strict=True):
        states = slice(None) if contrast.state == ALL else contrast.state
        weights[states] = np.maximum(weights[states], row)
    return weights
