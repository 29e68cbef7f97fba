"""Detect housekeeping genes by their levels, which works in any species and with any gene names."""

import numpy as np
import scipy.sparse as sp

from .._arrays.codes import combine_codes
from .._arrays.moments import compute_moments
from .._config import MIN_CELL_COUNT, ModelConfig
from .._request.design import Design


def find_housekeeping_genes(
    counts: sp.csr_array, signal: np.ndarray, design: Design, state: np.ndarray, config: ModelConfig
) -> np.ndarray:
    """Mark the genes that are abundant in nearly every state, and at about one level in every condition and donor."""
    mean = compute_moments(counts).mean[0] * signal
    abundant = np.flatnonzero(1e4 * mean >= config.min_housekeeping_level * mean.sum())

    def compute_level_range(group: np.ndarray, tail: float) -> np.ndarray:
        """Return a low and a high quantile of the counts per 10,000, over the groups that are not tiny."""
        sizes, means = np.bincount(group), compute_moments(counts, group).mean
        means = means[sizes >= min(MIN_CELL_COUNT, np.median(sizes))]
        return np.quantile(1e4 * means[:, abundant] / (means @ signal + 1e-30)[:, None], (tail, 1 - tail), axis=0)

    low, high = compute_level_range(state, config.housekeeping_state_tail)
    is_housekeeping = (low >= config.min_housekeeping_level) & (high < config.housekeeping_state_fold * low)
    is_housekeeping &= (-low).argsort().argsort() < int(config.max_housekeeping_fraction * signal.sum())
    for group, tail in ((combine_codes(design.condition), 0), (design.sample, config.housekeeping_sample_tail)):
        low, high = compute_level_range(group, tail)
        is_housekeeping &= high < config.housekeeping_sample_fold * low
    return np.isin(np.arange(len(signal)), abundant[is_housekeeping])
