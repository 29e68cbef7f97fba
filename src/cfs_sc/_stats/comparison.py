"""Compare two groups' means, with donors as the replicates: a weighted linear model with moderated variances."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr

from .._config import MIN_CELL_COUNT, ModelConfig
from .design_matrix import DesignMatrix, compute_donor_df
from .pseudobulk import Pseudobulk

# Smaller statistics cannot be discoveries, so the t distribution is not evaluated for them.
MIN_EVALUATED_Z = 1.5


class Comparison(NamedTuple):
    """One entry for each column."""

    difference: np.ndarray
    variance: np.ndarray  # between the cells of one stratum
    z: np.ndarray
    df: float  # between donors. Infinite where cells are the replicates


def compare_groups(
    pseudobulk: Pseudobulk, variance_floor: float, config: ModelConfig, *, moderate: bool = True
) -> Comparison | None:
    """Estimate target minus background, adjusted for blocks and covariates. `None` if that is not estimable.

    `variance_floor` is added to each column's variance, so that a few counts of a rare gene are not significant.
    """
    design, sizes = pseudobulk.design, pseudobulk.cell_counts
    if (matrix := DesignMatrix.from_design(design)) is None:
        return None
    floor, mean = max(variance_floor, 1e-30), pseudobulk.sums / sizes[:, None]
    weights = sizes / (sizes + MIN_CELL_COUNT)
    contrast = matrix.compute_contrast(weights[:, None])
    difference = contrast @ mean

    assert pseudobulk.square_sums is not None
    groups = np.stack([~design.is_target, design.is_target]).astype(float)
    deviations = np.maximum(groups @ pseudobulk.square_sums - (groups * sizes) @ mean**2, 0)
    variances = deviations / np.maximum(groups @ (sizes - 1), 1)[:, None]
    leverage = groups @ (contrast**2 / sizes)
    # Student's error is too small for a gene that a small group has by chance, and Welch's for one that it lacks.
    error = np.maximum((groups @ sizes / sizes.sum() @ variances + floor) * leverage.sum(), leverage @ variances)

    df = compute_donor_df(design, matrix)
    if 0 < df < np.inf:
        residual_variance = weights @ matrix.fit(mean, weights[:, None]).residuals ** 2 / matrix.residual_df
        # The variance between donors is taken to scale with that between cells. Otherwise a gene that is zero in
        # many patients would be significant on the evidence of a few controls.
        floored = variances + floor
        ratio = residual_variance / (groups.mean(axis=1) @ floored)
        ratio *= (groups @ (contrast**2 / weights) @ floored) / error
        if moderate:
            level = variances.mean(axis=0)
            prior_ratio = max(np.median(ratio[level >= min(10 * floor, np.quantile(level, 0.9))]), 1)
            ratio = (df * ratio + config.prior_df * prior_ratio) / (df + config.prior_df)
        # A donor's rows in several batches are not independent.
        design_effect = np.square(np.bincount(design.sample, contrast)).sum() / (contrast @ contrast)
        error = error * (1 + design_effect * np.maximum(ratio - 1, 0))
    return Comparison(difference, variances.mean(axis=0), difference / np.sqrt(error), df)


def compute_covariate_pvalues(pseudobulk: Pseudobulk, variance: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Return F-test p-values for the covariates, and 1 where their effect is small against the cells' `variance`."""
    design, sizes = pseudobulk.design, pseudobulk.cell_counts
    if design.covariate_table is None or not (matrix := DesignMatrix.from_design(design)) or not matrix.covariate_count:
        return np.ones(len(variance))
    mean, weights = pseudobulk.sums / sizes[:, None], sizes / (sizes + MIN_CELL_COUNT)
    full, reduced = (
        weights @ model.fit(mean, weights[:, None]).residuals ** 2
        for model in (matrix, replace(matrix, covariates=matrix.covariates[:, :0]))
    )
    explained, error = np.maximum(reduced - full, 0), variance * np.mean(weights / sizes)
    if 0 < (df := compute_donor_df(design, matrix)) < np.inf:
        error = np.maximum(error, full / matrix.residual_df)
    else:
        df = sizes.sum() - len(sizes)
    pvalues = fdtrc(matrix.covariate_count, df, explained / matrix.covariate_count / error)
    return np.where(explained / weights.sum() > config.min_covariate_effect * variance, pvalues, 1)


def compute_shrinkage_weights(z: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Return weights from 0 to 1 that rise as an estimate exceeds its standard error."""
    return 1 - 1 / (1 + np.square(np.square(z / config.half_shrinkage_z)))


def compute_pvalues(z: np.ndarray, df: float, config: ModelConfig) -> np.ndarray:
    """Return two-sided p-values of moderated statistics, and 1 for those below `MIN_EVALUATED_Z`."""
    pvalues, is_evaluated = np.ones(len(z)), np.abs(z) > MIN_EVALUATED_Z
    pvalues[is_evaluated] = 2 * stdtr(df + config.prior_df, -np.abs(z[is_evaluated]))
    return pvalues
