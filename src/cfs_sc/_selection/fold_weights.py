"""Prefer a large change in a specific gene to a small change in an abundant one."""

import numpy as np

from .._arrays.moments import compute_moments
from .._arrays.sparse import take_columns
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design
from .._stats.mean_differences import MeanDifferences


def compute_fold_weights(
    data: PreprocessedData, design: Design, genes: np.ndarray, differences: MeanDifferences
) -> np.ndarray:
    """Return a weight for each of `genes` that rises with its largest credible fold change, and is 1 for a typical one.

    Many counts make a small change easy to see in the study. Another assay's efficiencies and depth hide it.
    """
    if data.counts is None:
        return np.ones(len(genes))
    config, counts, log_folds = data.config, take_columns(data.counts, genes, design.rows), np.zeros(len(genes))
    for contrast, weights in zip(differences.contrasts, differences.shrinkage_weights[:, genes], strict=True):
        rows = np.flatnonzero(contrast.select_cells(design, data.states))
        means = compute_moments(counts, design.is_target[rows], design.weights[rows], rows).mean
        log_folds = np.maximum(log_folds, weights * np.ptp(np.log(means + config.min_fold_level), axis=0))
    weights = log_folds**2 / (log_folds**2 + np.log(config.half_weight_fold) ** 2) + 1e-6
    # Normalizing to the leading genes keeps the balance between the contrast and the context.
    distances = differences.weights @ (
        differences.shrunken[:, genes] ** 2 / (differences.variance[:, genes] + data.ridge)
    )
    return weights / np.average(weights, weights=distances**2 + 1e-30)
