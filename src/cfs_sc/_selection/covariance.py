"""Within-cluster covariances of the candidate genes."""

from typing import NamedTuple

import numpy as np

from .._config import ModelConfig


class Covariance(NamedTuple):
    """The parts of one covariance matrix that the greedy search reads."""

    diagonal: np.ndarray  # per candidate
    rows: np.ndarray  # leading candidates x candidates
    base: np.ndarray  # base directions x base directions
    base_cross: np.ndarray  # base directions x candidates


def estimate_covariances(
    centered: np.ndarray, weights: np.ndarray, cluster: np.ndarray, count: int, config: ModelConfig, base_rank: int = 0
) -> dict[int, Covariance]:
    """Return the weighted covariance in each of `count` clusters. The first `base_rank` columns are base directions."""
    width = centered.shape[1]
    row_count = min(width, config.max_covariance_rows)
    diagonals, rows = np.zeros((count, width), np.float32), np.zeros((count, row_count, width), np.float32)
    sizes = np.bincount(cluster, minlength=count)
    for code in np.flatnonzero(sizes):
        cells = cluster == code
        scaled = centered[cells]
        scaled *= np.sqrt(weights[cells] / weights[cells].sum()).astype(np.float32)[:, None]
        diagonals[code] = np.einsum("cg,cg->g", scaled, scaled)
        np.matmul(scaled[:, :row_count].T, scaled, out=rows[code])
    if count > 1:
        pooled_rows, pooled_diagonal = rows.mean(axis=0), diagonals.mean(axis=0)
        epsilon = 1e-3 * pooled_diagonal.mean() + 1e-30
        for code in np.arange(count):
            # Only the correlations are shrunk: a gene's variance follows its level in the cluster.
            scale = np.sqrt((diagonals[code] + epsilon) / (pooled_diagonal + epsilon))
            weight = np.float32(sizes[code] / (sizes[code] + config.covariance_prior_cells))
            rows[code] *= weight
            rows[code] += pooled_rows * np.outer((1 - weight) * scale[:row_count], scale)
            diagonals[code] = weight * diagonals[code] + (1 - weight) * pooled_diagonal * scale**2
    base, genes = slice(base_rank), slice(base_rank, None)
    return {
        code: Covariance(diagonals[code, genes], matrix[genes, genes], matrix[base, base], matrix[base, genes])
        for code, matrix in enumerate(rows)
    }
