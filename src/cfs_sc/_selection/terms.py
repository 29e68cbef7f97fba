"""The terms of the objective. Each is a function of squared Mahalanobis distances ``vᵀ C⁻¹ v`` on the panel's genes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr

from .._config import ModelConfig
from .covariance import Covariance


@dataclass(frozen=True)
class ObjectiveTerm:
    """Vectors ``v`` of one kind, with their covariances ``C``."""

    vectors: np.ndarray  # vectors x candidates
    base_vectors: np.ndarray  # vectors x base directions
    clusters: np.ndarray  # vectors x 2: C is the mean of the covariances of these two clusters
    covariances: dict[int, Covariance]  # by cluster
    weights: np.ndarray  # per vector or, in a `SeparationTerm`, per cluster
    config: ModelConfig

    def __len__(self) -> int:
        return len(self.vectors)

    def average_covariances(self, part: str, clusters: np.ndarray, index: int | slice = slice(None)) -> np.ndarray:
        """Return the field `part` of ``C`` at `index`, for each pair of `clusters`."""
        codes, inverse = np.unique(clusters, return_inverse=True)
        parts = np.stack([getattr(self.covariances[code], part)[index] for code in codes.tolist()])
        return parts[inverse.reshape(clusters.shape)].mean(axis=1)

    def drop_vectors(self) -> Self:
        """Return an empty term."""
        empty = {name: getattr(self, name)[:0] for name in ("vectors", "base_vectors", "clusters", "weights")}
        return replace(self, **empty)

    def compute_utility(self, distances: np.ndarray) -> np.ndarray:
        """Return the utility of each column of squared `distances`, vectors x panels."""
        raise NotImplementedError


class DifferenceTerm(ObjectiveTerm):
    """Separates the target from the background. Each vector is a contrast's mean difference."""

    def compute_utility(self, distances: np.ndarray) -> np.ndarray:
        """Return a concave utility, so that slots spread over the contrasts, yet a clear response gets several."""
        utilities = np.log1p(np.sqrt(distances + self.config.distance_offset))
        return self.weights @ utilities * self.config.difference_utility_scale


class ProgramTerm(ObjectiveTerm):
    """Predicts the programs' scores. Each distance is the fraction of one score's variance that is explained."""

    def compute_utility(self, distances: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the explained fractions."""
        return self.weights @ distances


class SeparationTerm(ObjectiveTerm):
    """Separates clusters. Each vector is the mean difference of a pair."""

    @cached_property
    def _membership(self) -> sp.csr_array:
        cluster = np.unique(self.clusters, return_inverse=True)[1].ravel()
        return sp.csr_array((np.ones(len(cluster)), (cluster, np.repeat(np.arange(len(self)), 2))))

    def compute_utility(self, distances: np.ndarray) -> np.ndarray:
        """Approximate the clusters' mean recall from their pairwise error rates."""
        error_rates = ndtr(-np.sqrt(distances) / 2)
        recall = 1 / (1 + self._membership @ (error_rates / (1 - error_rates)))
        redundancy = np.log1p(np.sqrt(distances)).mean(axis=0) * self.config.redundancy_utility_scale
        return self.weights @ recall + self.weights.sum() * redundancy


def compute_explained_fraction(distances: np.ndarray) -> np.ndarray:
    """Return the fraction of a score's variance that lies between two equal groups at these squared `distances`."""
    return distances / (distances + 4)
