"""False discovery control.

`scipy.stats.false_discovery_control` is not used: importing `scipy.stats` takes 0.5 s of CPU time.
"""

import numpy as np
from scipy.special import stdtr

from .._config import ModelConfig


def _adjust_benjamini_hochberg(sorted_null_counts: np.ndarray) -> np.ndarray:
    """Return the q-values for ascending p-values that were multiplied by the number of tests."""
    rates = sorted_null_counts / np.arange(1, len(sorted_null_counts) + 1)
    return np.minimum.accumulate(rates[::-1])[::-1]


def find_discoveries(null_counts: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Mark the significant tests, given for each the expected number of null tests that are as extreme.

    They are those of the Benjamini-Hochberg rule and, where effects are clearly common, all whose local false
    discovery rate is below one half.
    """
    ordered = np.sort(null_counts[null_counts < null_counts.size])
    count = int((_adjust_benjamini_hochberg(ordered) <= config.fdr).sum())
    thresholds = np.append(0, ordered)
    excess = np.arange(len(thresholds)) / 2 - thresholds
    if excess.max() > excess[count] + config.min_discovery_excess:
        count = int(excess.argmax())
    return null_counts <= thresholds[count]


def compute_qvalues(pvalues: np.ndarray, tests: list[tuple[np.ndarray, float]], gene_count: int) -> np.ndarray:
    """Return the q-values of `pvalues` among all `tests`, each the absolute t of some genes and their df."""
    if not tests:
        return pvalues
    # Interpolation is far faster than the t distribution on every gene, with a relative error under 0.001.
    grid = np.append(0, np.geomspace(0.02, 1e4, 600))
    log_pvalues = [np.interp(t, grid, np.log(2 * stdtr(df, -grid) + 1e-300)) for t, df in tests]
    ordered = np.exp(np.sort(np.concatenate([*log_pvalues, [0]])))
    qvalues = _adjust_benjamini_hochberg(ordered * gene_count * len(tests))
    return np.maximum(np.minimum(qvalues[np.searchsorted(ordered, np.nan_to_num(pvalues) * 0.998)], 1), pvalues)
