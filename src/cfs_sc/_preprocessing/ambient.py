"""Detect the states in which a gene's counts are ambient RNA from other cells of the sample."""

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes, find_first_indices
from .._arrays.moments import compute_moments
from .._config import MIN_CELL_COUNT, ModelConfig
from .._request.design import Design


def find_ambient_genes(
    counts: sp.csr_array,
    signal: np.ndarray,
    design: Design,
    state: np.ndarray,
    is_hemoglobin: np.ndarray,
    config: ModelConfig,
) -> np.ndarray:
    """Mark for each state the genes whose level in both groups is no higher than ambient RNA explains."""
    unit = combine_codes(state, design.is_target)
    first, sizes, means = find_first_indices(unit), np.bincount(unit), compute_moments(counts, unit).mean
    levels = 1e4 * means / (means @ signal + 1e-30)[:, None]
    group_sums = (design.is_target[first] == np.arange(2)[:, None]) * sizes @ means
    group_level = (1e4 * group_sums / (group_sums @ signal + 1e-30)[:, None]).max(axis=0)
    genes = np.flatnonzero(is_hemoglobin | (group_level >= config.min_ambient_level))
    levels = levels[:, genes]

    source_level = levels[sizes >= min(MIN_CELL_COUNT / 2, int(sizes.max()))].max(axis=0)
    is_low = levels < config.ambient_source_fraction * source_level
    is_low &= levels < config.ambient_group_fraction * group_level[genes]
    if (hemoglobin := is_hemoglobin[genes]).any():
        is_low[:, hemoglobin] |= (levels[:, hemoglobin].sum(axis=1) < config.erythroid_hemoglobin_level)[:, None]
    is_ambient = np.zeros((state.max() + 1, len(signal)), bool)
    is_ambient[:, genes] = np.logical_and.reduceat(is_low, find_first_indices(state[first]))
    return is_ambient
