"""Embed the cells without using their groups.

The PCA is not scikit-learn's: importing `sklearn.decomposition` takes 0.7 s of CPU time, and it cannot deflate
known components from a sparse matrix.
"""

import numpy as np
import scipy.sparse as sp

from .._arrays.kernels import kernel
from .._arrays.moments import compute_moments
from .._arrays.ranking import rank_genes
from .._arrays.sparse import take_columns
from .._config import ModelConfig
from .depth import compute_depths

OVERSAMPLING = 8
PLOT_ITERATIONS = 7


def take_variable_genes(
    values: sp.csr_array, informative: np.ndarray, config: ModelConfig, *, logged: bool
) -> sp.csr_array:
    """Return the columns that vary most: in log counts, relative to the sampling noise that their mean implies."""
    moments = compute_moments(values)
    noise = np.minimum(moments.mean[0], config.max_sampling_variance) + config.min_sampling_variance if logged else 1
    genes = rank_genes(moments.variance[0] / noise, informative, config.variable_gene_count)
    return take_columns(values, np.sort(genes))


def embed_cells(
    values: sp.csr_array,
    counts: sp.csr_array | None,
    informative: np.ndarray,
    min_group_size: int,
    rng: np.random.Generator,
    config: ModelConfig,
) -> np.ndarray:
    """Return principal components of the variable genes and, for counts, half as many again for rare states."""
    gene_count, rank = int(informative.sum()), config.component_count
    max_rank = max(min(min_group_size // config.min_cells_per_component, max(gene_count // 2, min(gene_count, 10))), 1)
    variable = take_variable_genes(values, informative, config, logged=counts is not None)
    components = _compute_pca(variable, min(rank, max_rank), config.power_iterations, rng)
    if counts is None or not config.use_rare_components or max_rank <= rank:
        return components
    if not (residuals := compute_pearson_residuals(counts, informative, config)).nnz:
        return components
    rare = _compute_pca(residuals, min(rank // 2, max_rank - rank), config.rare_power_iterations, rng, components)
    return np.hstack([components, rare * components[:, -1].std() / rare.std(axis=0)])


def compute_plot_components(values: sp.csr_array, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Return exactly `rank` components, padded with zeros where the values have a lower rank."""
    scores = _compute_pca(values, rank, PLOT_ITERATIONS, rng)
    return np.pad(scores, ((0, 0), (0, rank - scores.shape[1])))


def _compute_pca(
    values: sp.csr_array, rank: int, iterations: int, rng: np.random.Generator, deflated: np.ndarray | None = None
) -> np.ndarray:
    """Return the cells' scores on the leading components orthogonal to `deflated`, by randomized SVD."""
    # Projecting out the constant centers the genes without densifying them.
    constant = np.ones((values.shape[0], 1))
    removed = np.linalg.qr(constant if deflated is None else np.hstack([constant, deflated])).Q
    sketch = rng.standard_normal((values.shape[0], rank + OVERSAMPLING))
    sketch -= removed @ (removed.T @ sketch)
    transposed = values.T
    for _ in range(iterations + 1):
        basis = _orthonormalize_columns(sketch)
        sketch = (values @ (transposed @ basis.astype(np.float32))).astype(float)
        sketch -= removed @ (removed.T @ sketch)
    variances, axes = np.linalg.eigh(basis.T @ sketch)
    leading = np.flatnonzero(variances > 1e-7 * variances.max(initial=0))[::-1][:rank]
    return sketch @ (axes[:, leading] / np.sqrt(variances[leading]))


def _orthonormalize_columns(sketch: np.ndarray) -> np.ndarray:
    """Orthonormalize through the small Gram matrix, which is faster than QR and drops dependent columns."""
    eigenvalues, axes = np.linalg.eigh(sketch.T @ sketch)
    keep = eigenvalues > 1e-13 * eigenvalues.max(initial=0)
    return sketch @ (axes[:, keep] / np.sqrt(eigenvalues[keep]))


def compute_pearson_residuals(counts: sp.csr_array, informative: np.ndarray, config: ModelConfig) -> sp.csr_array:
    """Return the large positive residuals only, in which a rare state exceeds the sampling noise."""
    depth = compute_depths(counts, informative).astype(float)
    rates = compute_moments(counts).mean[0] / depth.mean()
    limits = (*config.residual_range, config.residual_variance_offset)
    arrays = _clip_residuals(counts.indptr, counts.indices, counts.data, rates, depth, informative, limits)
    residuals = sp.csr_array(arrays, counts.shape)
    gene_norms = np.bincount(residuals.indices, residuals.data**2)
    residuals.data /= np.sqrt(gene_norms + config.residual_gene_damping)[residuals.indices]
    cell_norms = residuals.power(2).sum(axis=1)
    cell_scales = np.sqrt(cell_norms + config.residual_cell_damping * np.median(cell_norms))
    residuals.data /= np.repeat(cell_scales, np.diff(residuals.indptr))
    return residuals


@kernel
def _clip_residuals(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rates: np.ndarray,
    depth: np.ndarray,
    keep: np.ndarray,
    limits: tuple[float, float, float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, high, variance_offset = limits
    new_data, new_indices, new_indptr = np.empty_like(data), np.empty_like(indices), np.zeros_like(indptr)
    end = 0
    for row in range(len(depth)):
        for i in range(indptr[row], indptr[row + 1]):
            # A single count is never an outlier.
            if data[i] > 1.1:
                gene = np.uint32(indices[i])
                expected = rates[gene] * depth[row]
                residual = (data[i] - expected) / np.sqrt(expected + variance_offset)
                new_data[end], new_indices[end] = min(residual, high) - low, gene
                end += (residual > low) & keep[gene]
        new_indptr[row + 1] = end
    return new_data[:end].copy(), new_indices[:end].copy(), new_indptr
