"""Weighted summaries over groups of cells. Groups are numbered from 0."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .kernels import kernel


class Moments(NamedTuple):
    """One row for each group of cells, one column for each gene."""

    mean: np.ndarray
    square: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        """The variance, exactly 0 for a constant."""
        variance = self.square - self.mean**2
        return np.where(variance > 1e-10 * self.square, variance, 0)


def _normalize_weights(group: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    weights = np.ones(len(group)) if weights is None else weights
    return weights / np.bincount(group, weights)[group]


def build_averaging_matrix(group: np.ndarray, weights: np.ndarray | None = None) -> sp.csr_array:
    """Return the matrix, groups x cells, that computes weighted means."""
    return sp.csr_array((_normalize_weights(group, weights), (group, np.arange(len(group)))))


def center_within(values: np.ndarray, group: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Subtract each group's weighted mean from dense values."""
    means = (build_averaging_matrix(group, weights).astype(values.dtype) @ values)[group]
    return np.subtract(values, means, out=means)


def compute_covariance(centered: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the rows' outer products."""
    return (centered.T * (weights / weights.sum())) @ centered


def compute_moments(
    values: sp.csr_array | np.ndarray,
    group: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> Moments:
    """Describe each column in each group of `rows`: by default in one group of all rows."""
    rows = np.arange(values.shape[0]) if rows is None else rows
    group = np.zeros(len(rows), np.int64) if group is None else group.astype(np.int64)
    return Moments(*sum_powers(values, group, _normalize_weights(group, weights), rows))


def sum_powers(
    values: sp.csr_array | np.ndarray, group: np.ndarray, weights: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return the weighted sums of `rows` and of their squares, 2 x groups x columns."""
    if isinstance(values, np.ndarray):
        summing = sp.csr_array((weights, (group, np.arange(len(group)))))
        return np.stack([summing @ values[rows], summing @ np.square(values[rows], dtype=float)])
    sums = np.zeros((2, group.max() + 1, values.shape[1]))
    _accumulate_powers(values.indptr, values.indices, values.data, rows.astype(np.int64), group, weights, sums)
    return sums


@kernel
def _accumulate_powers(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    group: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell, row in enumerate(rows):
        total, square, weight = sums[0, group[cell]], sums[1, group[cell]], weights[cell]
        for i in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene, value = np.uint32(indices[i]), np.float64(data[i])
            total[gene] += weight * value
            square[gene] += weight * value * value
