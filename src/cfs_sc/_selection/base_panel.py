"""A low-rank summary of a base panel, on which the objective is conditioned."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from .._arrays.moments import compute_moments
from .._arrays.sparse import take_columns
from .._preprocessing.preprocess import PreprocessedData
from .._request.design import Design


class BasePanelProjection(NamedTuple):
    """Orthonormal directions in the base's genes, so that the assay's noise is the same along each as in a gene."""

    genes: np.ndarray  # columns of the matrix. Empty without a base
    axes: np.ndarray  # genes x directions

    @property
    def rank(self) -> int:
        """The number of directions."""
        return self.axes.shape[1]

    def project_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Project rows that have a value for every gene of the matrix."""
        return (vectors[:, self.genes] @ self.axes).astype(np.float32)


def project_base_panel(
    data: PreprocessedData, design: Design, base: np.ndarray, vectors: list[np.ndarray]
) -> BasePanelProjection:
    """Find the directions in the genes of `base` that matter for the objective's `vectors`.

    The best linear readout of a vector lies near the span of that vector and of the main directions of the noise,
    which are those of the cells' components.
    """
    genes, components, max_count = base[data.informative[base]], data.components, data.config.max_base_directions
    if len(genes) <= max_count + components.shape[1]:
        return BasePanelProjection(genes, np.eye(len(genes), dtype=np.float32))
    values, components = take_columns(data.values, genes, design.rows), components[design.rows]
    noise = values.T @ (components - components.mean(axis=0)).astype(np.float32)
    stacked = np.vstack([part[:, genes] for part in vectors])
    stacked = stacked / (np.linalg.norm(stacked, axis=1, keepdims=True) + 1e-30)
    _, singular_values, leading = np.linalg.svd(stacked, full_matrices=False)
    leading = leading[:max_count][singular_values[:max_count] > 1e-3]
    directions = np.hstack([leading.T, noise / (np.linalg.norm(noise, axis=0) + 1e-30)])
    axes = orth(directions / (compute_moments(values).variance[0] + data.ridge)[:, None], 1e-5)
    return BasePanelProjection(genes, axes.astype(np.float32))
