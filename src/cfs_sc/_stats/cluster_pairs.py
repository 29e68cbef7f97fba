"""Mean differences between pairs of clusters: the shared states, or the target's subtypes."""

from dataclasses import dataclass

import numpy as np

from .._arrays.moments import compute_moments
from .._config import MIN_CELL_COUNT, ModelConfig
from .._preprocessing.preprocess import PreprocessedData


@dataclass(frozen=True)
class ClusterPairs:
    """Pairs of clusters to separate, on all genes."""

    clusters: np.ndarray  # pairs x 2
    differences: np.ndarray  # pairs x genes
    distances: np.ndarray  # each difference squared, over the gene's variance

    @property
    def cluster_count(self) -> int:
        """The number of clusters that are in some pair."""
        return len(np.unique(self.clusters))

    def take(self, keep: np.ndarray) -> ClusterPairs:
        """Return a subset of the pairs."""
        return ClusterPairs(self.clusters[keep], self.differences[keep], self.distances[keep])

    def keep_distinct(self, config: ModelConfig) -> ClusterPairs:
        """Keep the pairs that several genes separate."""
        min_gene_count = min(config.distinct_gene_count, self.differences.shape[1] // 20 + 1)
        return self.take((self.distances >= config.distinct_distance).sum(axis=1) >= min_gene_count)


def find_cluster_pairs(
    data: PreprocessedData, rows: np.ndarray, cluster: np.ndarray, weights: np.ndarray | None
) -> ClusterPairs:
    """Describe the pairs of clusters: among many clusters, only those of near neighbors."""
    is_large = np.bincount(cluster) >= MIN_CELL_COUNT / 2
    if is_large.sum() < 2:
        return ClusterPairs(np.zeros((0, 2), int), *np.zeros((2, 0, data.values.shape[1]), np.float32))
    moments = compute_moments(data.values, cluster, weights, rows)
    mean = (moments.mean * data.informative).astype(np.float32)
    variance = (moments.variance + data.ridge).astype(np.float32)
    products = mean @ mean.T
    neighbor_rank = (np.diag(products) - 2 * products).argsort(axis=1).argsort(axis=1)
    is_near = np.minimum(neighbor_rank, neighbor_rank.T) <= max(data.config.max_cluster_pairs // len(mean), 2)
    pairs = np.argwhere(np.tril(is_large & is_large[:, None] & is_near, -1))
    differences = mean[pairs[:, 0]] - mean[pairs[:, 1]]
    return ClusterPairs(pairs, differences, 2 * differences**2 / (variance[pairs[:, 0]] + variance[pairs[:, 1]]))
