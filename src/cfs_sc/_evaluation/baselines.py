"""The standard gene selections that a panel is compared with."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._arrays.moments import compute_moments
from .._arrays.ranking import interleave_rankings, rank_genes
from .._arrays.sparse import replace_data
from .._preprocessing.encoding import MAX_LOG_VALUE
from .._stats.pseudobulk import ALL
from .._stats.state_profiles import StateProfiles

BIN_COUNT = 20  # of mean expression, within which dispersions are compared


def select_highly_variable(
    values: sp.csr_array, eligible: np.ndarray, count: int, *, logged: bool = True
) -> np.ndarray:
    """Return the columns of scanpy's `count` most highly variable genes among the eligible ones, best first.

    Values that cannot be log counts, or that ``logged=False`` says are not, are ranked by their variance.
    Calling scanpy would add a second to a first selection, for its import.
    """
    if not (logged and values.nnz and values.data.min() >= 0 and values.data.max() <= MAX_LOG_VALUE):
        return _take_top_genes(compute_moments(values).variance[0], eligible, count)
    moments, scores = compute_moments(replace_data(values, np.expm1(values.data))), np.full(len(eligible), np.nan)
    if len(varying := np.flatnonzero(eligible & (moments.variance[0] > 0))):
        mean = moments.mean[0, varying]
        dispersion = pd.Series(np.log(moments.variance[0, varying] / mean * values.shape[0] / (values.shape[0] - 1)))
        bins = dispersion.groupby(pd.cut(np.log1p(mean), BIN_COUNT, labels=False))
        # A gene that is alone in its bin counts as one deviation above it.
        scores[varying] = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1)
    return _take_top_genes(scores, eligible, count)


def select_differentially_expressed(
    values: sp.csr_array, is_target: np.ndarray, eligible: np.ndarray, count: int
) -> np.ndarray:
    """Return the columns of the `count` eligible genes with the largest Wilcoxon statistic, up or down, best first.

    They are those of scanpy's ``rank_genes_groups``, which is slower because it also sorts the zeros.
    """
    target, background = (values[cells].tocsc() for cells in (is_target, ~is_target))
    sizes = target.shape[0], background.shape[0]
    return _take_top_genes(
        np.abs(_count_rank_differences(target.indptr, target.data, background.indptr, background.data, *sizes)),
        eligible,
        count,
    )


@kernel
def _count_rank_differences(
    starts: np.ndarray, data: np.ndarray, other_starts: np.ndarray, other_data: np.ndarray, size: int, other_size: int
) -> np.ndarray:
    """Count for each column the pairs of cells in which the first group is higher, less those in which it is lower."""
    statistics = np.zeros(len(starts) - 1)
    for gene in range(len(statistics)):
        values, other_values = (
            data[starts[gene] : starts[gene + 1]],
            other_data[other_starts[gene] : other_starts[gene + 1]],
        )
        ordered = np.sort(other_values)
        statistics[gene] = (
            np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - len(other_values)
        ).sum()
        statistics[gene] += (other_size - len(other_values)) * np.sign(values).sum() - (size - len(values)) * np.sign(
            other_values
        ).sum()
    return statistics


def select_pseudobulk_and_markers(profiles: StateProfiles, eligible: np.ndarray, count: int) -> np.ndarray:
    """Alternate between each state's best genes in a pseudobulk test, and each state's best markers."""
    genes = np.flatnonzero(eligible)
    tests: list[np.ndarray] = []
    for state in [*profiles.states.tolist(), ALL]:
        model = profiles.build_model(profiles.select_samples(state), ALL)
        if model is not None and model.is_testable and (state != ALL or not tests):
            tests.append(np.abs(model.compute_t_statistics(genes)[0]))
    tests.sort(key=lambda t: -np.sort(t)[-5:].mean())
    changed = interleave_rankings((genes[np.argsort(-t, kind="stable")[:count]] for t in tests), count)
    by_size = np.argsort(-profiles.cell_counts, kind="stable")
    markers = interleave_rankings(
        (_take_top_genes(row, eligible, count) for row in profiles.specificity[by_size]), count
    )
    return interleave_rankings([changed, markers] if len(profiles.states) > 1 or not tests else [changed], count)


def _take_top_genes(scores: np.ndarray, eligible: np.ndarray, count: int) -> np.ndarray:
    """Take exactly `count` columns, where scanpy would keep every tie."""
    if count > eligible.sum():
        raise ValueError(f"A panel of {count} genes cannot be compared with the {eligible.sum()} that are eligible.")
    return rank_genes(scores, eligible, count)
