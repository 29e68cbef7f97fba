"""The mean difference of each condition from the background, in all cells and in each state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._config import MIN_CELL_COUNT, ModelConfig
from .._preprocessing.preprocess import PreprocessedData
from .._preprocessing.states import States
from .._request.design import Design
from .._wording import arg
from .comparison import (
    Comparison,
    compare_groups,
    compute_covariate_pvalues,
    compute_pvalues,
    compute_shrinkage_weights,
)
from .multiple_testing import find_discoveries
from .pseudobulk import ALL, Pseudobulk, is_in_comparison


@dataclass(frozen=True)
class Contrast:
    """The target cells that one comparison sets against the background. `condition` and `state` may be `ALL`."""

    condition: int
    state: int
    novel_type: int = -1

    def select_cells(self, design: Design, states: States) -> np.ndarray:
        """Mark the cells of both groups."""
        if self.state == ALL:
            return is_in_comparison(design, self.condition)
        in_state = states.shared[design.rows] == self.state
        in_type = states.novel[design.rows] == self.novel_type
        in_target = in_type if self.novel_type >= 0 else in_type & in_state
        return np.where(design.is_target, in_target, in_state) & is_in_comparison(design, self.condition)


@dataclass(frozen=True)
class MeanDifferences:
    """One row for each contrast, one column for each gene of the matrix."""

    contrasts: list[Contrast]
    weights: np.ndarray  # per contrast
    raw: np.ndarray  # target minus background, adjusted for blocks and covariates
    shrunken: np.ndarray  # `raw` times the square root of `shrinkage_weights`
    variance: np.ndarray  # between cells
    shrinkage_weights: np.ndarray
    is_changed: np.ndarray  # per gene: a discovery over all contrasts
    follows_covariates: np.ndarray  # per gene: the covariates have a significant effect on it in some contrast


def estimate_mean_differences(data: PreprocessedData, design: Design) -> MeanDifferences:
    """Compare the groups wherever both have enough cells."""
    config = data.config
    contrasts, sizes, rows = [], [], []
    covariate_pvalues = np.ones(len(data.signal))
    for contrast, samples, comparison in _compare_contrasts(data, design):
        contrasts.append(contrast)
        cell_counts = np.bincount(samples.design.is_target, samples.cell_counts)
        sizes.append(cell_counts.prod() / cell_counts.sum())
        pvalues = compute_covariate_pvalues(samples, comparison.variance + config.variance_floor * data.ridge, config)
        covariate_pvalues = np.minimum(covariate_pvalues, pvalues)
        shrinkage = compute_shrinkage_weights(comparison.z, config) * data.informative
        pvalues = compute_pvalues(comparison.z, comparison.df, config)
        rows.append(np.array([comparison.difference, comparison.variance, shrinkage, pvalues], np.float32))
    if not rows:
        raise ValueError(
            "The covariates are confounded with the groups in the cells that are left after sampling or holding out "
            f"donors. Remove a column from {arg('covariate_keys')}."
        )
    raw, variance, shrinkage, pvalues = np.stack(rows, axis=1)
    is_ambient = _find_ambient_differences(data, contrasts, np.array(sizes), raw)
    shrinkage[is_ambient], pvalues[is_ambient] = 0, 1
    shrunken, weights = raw * np.sqrt(shrinkage), _compute_contrast_weights(contrasts, np.array(sizes), config)
    # The error rate is allocated where a gene could be selected: to heavier contrasts, and to genes that vary.
    priors = weights[:, None].astype(np.float32) * data.informative * variance / (variance + data.ridge)
    # A weighted harmonic mean combines each gene's p-values under any dependence between the contrasts.
    inverse_pvalues = (priors / (pvalues + 1e-30) * (pvalues < 1)).sum(axis=0, dtype=float)
    is_changed = find_discoveries(priors.sum() / (inverse_pvalues + 1e-30), config)
    is_clear = is_changed * (pvalues < config.boost_pvalue)
    weights *= _compute_condition_boosts(
        contrasts, np.sqrt(shrunken**2 / (variance + data.ridge) * is_clear).max(axis=1)
    )
    follows_covariates = find_discoveries(covariate_pvalues * len(contrasts) * len(covariate_pvalues), config)
    return MeanDifferences(contrasts, weights, raw, shrunken, variance, shrinkage, is_changed, follows_covariates)


def _compare_contrasts(data: PreprocessedData, design: Design) -> Iterator[tuple[Contrast, Pseudobulk, Comparison]]:
    """Yield each estimable contrast, its samples, and its comparison."""
    conditions, is_replicated = np.unique(design.condition[design.is_target]).tolist(), False
    for pooled in _list_state_contrasts(design, data.states, data.config):
        cells, in_state = design.take(pooled.select_cells(design, data.states)), pooled.state != ALL
        if in_state and not cells.is_large_enough:
            continue
        pseudobulk = Pseudobulk.with_squares(data.values, cells)
        for condition in [ALL, *(conditions if len(conditions) > 1 else [])]:
            samples = pseudobulk.take(is_in_comparison(pseudobulk.design, condition))
            cell_counts = np.bincount(samples.design.is_target, samples.cell_counts, 2)
            if condition != ALL and cell_counts.min() < MIN_CELL_COUNT / (1 if in_state else 2):
                continue
            comparison = compare_groups(samples, data.config.variance_floor * data.ridge, data.config)
            # A state that only one donor of each group has says nothing about the other donors.
            if comparison is None or (is_replicated and comparison.df == 0 and in_state):
                continue
            is_replicated |= comparison.df > 0
            yield replace(pooled, condition=condition), samples, comparison


def _list_state_contrasts(design: Design, states: States, config: ModelConfig) -> Iterator[Contrast]:
    shared, novel = states.shared[design.rows], states.novel[design.rows]
    yield Contrast(ALL, ALL)
    if not config.compare_within_states:
        return
    if len(present := np.unique(shared)) > 1:
        yield from (Contrast(ALL, state) for state in present.tolist())
    for novel_type in np.unique(novel[novel >= 0]).tolist():
        yield Contrast(ALL, int(np.bincount(shared[novel == novel_type]).argmax()), novel_type)


def _find_ambient_differences(
    data: PreprocessedData, contrasts: list[Contrast], sizes: np.ndarray, differences: np.ndarray
) -> np.ndarray:
    """Mark the differences that are ambient RNA, and the pooled ones that such differences largely explain."""
    is_ambient = np.zeros(differences.shape, bool)
    for i, contrast in enumerate(contrasts):
        if contrast.novel_type < 0:
            is_ambient[i] = data.is_ambient.all(axis=0) if contrast.state == ALL else data.is_ambient[contrast.state]
    genes = np.flatnonzero(data.is_ambient.any(axis=0))
    for i, contrast in enumerate(contrasts):
        parts = [j for j, other in enumerate(contrasts) if other.condition == contrast.condition and other.state != ALL]
        if contrast.state == ALL and parts:
            ambient = sizes[parts] / sizes[parts].sum() @ (differences[:, genes] * is_ambient[:, genes])[parts]
            pooled = differences[i, genes]
            is_ambient[i, genes] |= ambient * pooled > data.config.max_ambient_fraction * pooled**2
    return is_ambient


def _compute_contrast_weights(contrasts: list[Contrast], sizes: np.ndarray, config: ModelConfig) -> np.ndarray:
    """Divide each condition's weight of 1 between all cells and the states."""
    condition = np.array([contrast.condition for contrast in contrasts])
    in_state = np.array([contrast.state != ALL for contrast in contrasts])
    weights = np.zeros(len(contrasts))
    for mask in (condition == code for code in np.unique(condition)):
        # States in which the groups overlap little get little weight.
        state_weights = np.sqrt(sizes / sizes[mask].max() / max((mask & in_state).sum(), 1)) * mask * in_state
        weights += (1 - config.all_cells_weight) * state_weights
        weights[mask & ~in_state] = 1 - weights[mask].sum()
    return weights


def _compute_condition_boosts(contrasts: list[Contrast], effect_sizes: np.ndarray) -> np.ndarray:
    """Equalize the utility of each condition's best significant gene, so that a weak condition gets slots too."""
    conditions = [contrast.condition for contrast in contrasts]
    best = pd.Series(np.log1p(effect_sizes)).groupby(conditions).transform("max").to_numpy()
    return np.divide(best.max(), best, out=np.ones(len(best)), where=best > 0)
