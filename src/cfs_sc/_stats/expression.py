"""Differential expression between the groups' pseudobulks, adjusted for blocks and covariates.

Fold changes come from a negative binomial model, as in DESeq2. p-values come from a weighted linear model of the
logs with moderated variances, as in limma-voom, which is fast enough to test every gene.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from .._arrays.codes import combine_codes
from .._config import ModelConfig
from .design_matrix import DesignMatrix, compute_donor_df, encode_blocks
from .pseudobulk import Pseudobulk, build_summing_matrix, is_in_comparison


class FoldChanges(NamedTuple):
    """One entry for each gene."""

    sign: np.ndarray
    log2_fold_change: np.ndarray  # NaN for values that have no ratio
    agreeing_counts: np.ndarray  # target donors that change at least a quarter as much as their group
    one_donor: np.ndarray  # one of several donors changes three times as much as any other, and few others agree


class ExpressionModel:
    """The model of one comparison."""

    def __init__(
        self, samples: Pseudobulk, matrix: DesignMatrix, signal: np.ndarray, config: ModelConfig, *, is_counts: bool
    ) -> None:
        self.design, self.sums, self.matrix = samples.design, samples.sums, matrix
        self.config, self.is_counts = config, is_counts
        self.totals = self.sums.sum(axis=0)
        sizes = samples.cell_counts
        self.scale = (self._compute_size_factors(signal) if is_counts else sizes).astype(np.float32)[:, None]
        self.dispersion = (config.donor_dispersion + config.cell_dispersion / sizes).astype(np.float32)[:, None]
        self.df = compute_donor_df(self.design, matrix)

    @classmethod
    def from_samples(
        cls, samples: Pseudobulk, condition: int, signal: np.ndarray, config: ModelConfig, *, is_counts: bool
    ) -> ExpressionModel | None:
        """Use the background and `condition` in the blocks that hold both. `None` if the groups are not estimable."""
        keep = (samples.cell_counts >= config.min_pseudobulk_cells) & is_in_comparison(samples.design, condition)
        design = samples.design.take(keep)
        keep[keep] = design.is_in_both_groups(encode_blocks(design))
        samples = samples.take(keep)
        matrix = DesignMatrix.from_design(samples.design)
        return None if matrix is None else cls(samples, matrix, signal, config, is_counts=is_counts)

    @property
    def is_testable(self) -> bool:
        """Whether there are enough donors to be the replicates."""
        return self.design.donor is not None and self.design.min_donor_count >= 2 and self.df >= self.config.min_test_df

    def compute_t_statistics(self, genes: np.ndarray) -> tuple[np.ndarray, float]:
        """Return moderated t statistics and their degrees of freedom. A gene with too few counts gets 0."""
        t = np.zeros(len(genes))
        is_tested = self.totals[genes] >= (self.config.min_tested_counts if self.is_counts else -np.inf)
        if not is_tested.any():
            return t, self.df
        sums, rate = np.take(self.sums, genes[is_tested], axis=1), self.totals[genes[is_tested]] / self.scale.sum()
        if self.is_counts:
            expected = self.scale * rate
            # The denominator is the null mean of log(count + 1/2), so small samples are not biased.
            responses = np.log((sums + 0.5) / (expected + 0.5 * np.exp(-np.minimum(expected, 30))))
            weights = expected / (1 + self.dispersion * expected)
        else:
            responses, weights = sums / self.scale - rate, 1 / self.dispersion
        coefficient, precision, residuals = self.matrix.fit(responses, weights)
        variance = np.einsum("sg,sg,sg->g", weights, residuals, residuals) / self.matrix.residual_df
        variance, prior_df = _moderate_variances(
            variance, self.df, np.log(rate) if self.is_counts else None, self.config
        )
        # A donor's rows in several batches are not independent.
        design_effect = np.square(np.bincount(self.design.sample)).sum() / len(sums)
        t[is_tested] = coefficient * np.sqrt(precision / (variance * design_effect))
        return t, self.df + prior_df

    def estimate_fold_changes(self, genes: np.ndarray) -> FoldChanges:
        """Estimate each gene's change, in the group and in each of its donors."""
        sums, scale, is_target = self.sums[:, genes].astype(float), self.scale.astype(float), self.design.is_target
        if self.is_counts:
            sums = sums + self.config.prior_count * scale / np.bincount(is_target, scale[:, 0]).min()
            change, fitted = self._fit_negative_binomial(sums, scale)
            scale = scale * np.exp(self._extract_covariate_effects(fitted, change))
        else:
            change, _, residuals = self.matrix.fit(sums / scale, 1 / self.dispersion.astype(float))
            sums = sums - scale * self._extract_covariate_effects(sums / scale - residuals, change)
        blocks, control_weights = self.matrix.block_indicators, ~is_target[:, None] / self.dispersion
        baseline = (blocks @ (control_weights * sums / scale) / (blocks @ control_weights))[self.matrix.block]
        by_donor = build_summing_matrix(self.design.encode_donors(is_target), np.flatnonzero(is_target), len(sums))
        observed, expected, size = (by_donor @ values for values in (sums, baseline * scale, scale))
        if self.is_counts:
            donor_changes = np.sign(change) * np.log(observed / expected)
            threshold, fold = np.log(self.config.min_donor_fold), change / np.log(2)
        else:
            donor_changes, threshold = np.sign(change) * (observed - expected) / size, 0
            with np.errstate(all="ignore"):
                fold = np.where(
                    (self.sums[:, genes] >= 0).all(axis=0), np.log2(1 + change / (expected / size).mean(axis=0)), np.nan
                )
        agreeing = (donor_changes > np.maximum(np.abs(change) / 4, threshold)).sum(axis=0)
        top_two = np.sort(np.where(change > 0, (observed - expected) / size, donor_changes), axis=0)[-2:]
        one_donor = (len(top_two) == 2) & (top_two[-1] > 3 * np.maximum(top_two[0], 0))
        one_donor &= (donor_changes.max(axis=0) > 3 * threshold) & (agreeing <= max(len(donor_changes) / 3, 1))
        return FoldChanges(np.sign(change), np.where(np.isfinite(fold), fold, np.nan), agreeing, one_donor)

    def _extract_covariate_effects(self, fitted: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Return the part of the `fitted` values that is due to the covariates, centered within blocks."""
        if not self.matrix.covariate_count:
            return np.zeros((len(fitted), 1))
        return self.matrix.center_blocks(fitted - self.design.is_target[:, None] * change, np.ones((len(fitted), 1)))

    def _fit_negative_binomial(self, counts: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log fold change and the fitted log rates, by iteratively reweighted least squares."""
        group = combine_codes(self.matrix.block, self.design.is_target)
        counts = _replace_outliers(counts, scale, group, self.config)
        by_group = build_summing_matrix(group, np.arange(len(group)), len(group))
        pooled, mean = np.log(by_group @ counts / (by_group @ scale))[group], counts.mean(axis=0)
        change, _, residuals = self.matrix.fit(pooled, mean / (1 + self.dispersion * mean))
        fitted = pooled - residuals
        # The covariates' coefficients start from zero, so they need more steps.
        for _ in range(self.config.irls_steps * (3 if self.matrix.covariate_count else 1)):
            mean = np.exp(fitted) * scale
            working = counts / mean - 1
            change_step, _, residuals = self.matrix.fit(working, mean / (1 + self.dispersion * mean))
            # Far from the optimum, as for a donor with its own baseline, a full step would overshoot.
            damping = 1 / np.maximum(np.abs(working - residuals).max(axis=0), 1)
            change, fitted = change + damping * change_step, fitted + damping * (working - residuals)
        return change, fitted

    def _compute_size_factors(self, signal: np.ndarray) -> np.ndarray:
        """Return the median ratio over well-measured genes, which a few abundant ones cannot bias, or the totals."""
        expressed = np.flatnonzero(signal & (self.totals >= 5 * len(self.sums)))
        counts = self.sums[:, expressed[:: len(expressed) // 500 + 1]]
        logs = np.log(counts[:, (counts > 0).all(axis=0)])
        if logs.shape[1] < 30:
            return np.maximum(self.sums @ signal.astype(np.float32), 1)
        return np.exp(np.median(logs - logs.mean(axis=0), axis=1))


def _replace_outliers(counts: np.ndarray, scale: np.ndarray, group: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Give one or two outlying samples of a large `group` the rate of the others, much as DESeq2 does."""
    counts = counts.copy()
    for code in np.flatnonzero(np.bincount(group) >= config.min_outlier_samples):
        rows = np.flatnonzero(group == code)
        values, size = counts[rows], scale[rows]
        # Less two standard errors, so that a few counts in a small sample are not an outlier.
        lower_bounds, is_outlier = (values - 2 * np.sqrt(values)) / size, np.zeros(values.shape, bool)
        for outlier_count in range(1, 2 + (len(rows) > 1.5 * config.min_outlier_samples)):
            is_high = lower_bounds > config.outlier_fold * np.sort(values / size, axis=0)[-outlier_count - 1]
            is_outlier |= is_high & (is_high.sum(axis=0) == outlier_count)
        rate = (values * ~is_outlier).sum(axis=0) / (size * ~is_outlier).sum(axis=0)
        counts[rows] = np.where(is_outlier, size * rate, values)
    return counts


def _moderate_variances(
    variance: np.ndarray, df: float, level: np.ndarray | None, config: ModelConfig
) -> tuple[np.ndarray, float]:
    """Shrink each variance toward the trend over `level` (Smyth 2004). Also return the prior's degrees of freedom."""
    variance = np.maximum(variance, 1e-4 * np.mean(variance) + 1e-30)
    if level is None or len(variance) < 50:
        return variance, 0
    logs = np.log(variance) - digamma(df / 2) + np.log(df / 2)
    powers = np.vander(np.tanh((level - level.mean()) / (2 * level.std() + 1e-9)), 4)
    trend = powers @ np.linalg.lstsq(powers.T @ powers, powers.T @ logs)[0]
    prior_df = min(1 + 2 / max(np.var(logs - trend) - polygamma(1, df / 2), 1e-9), config.max_expression_prior_df)
    prior = np.exp(trend + digamma(prior_df / 2) - np.log(prior_df / 2))
    return (df * variance + prior_df * prior) / (df + prior_df), prior_df
