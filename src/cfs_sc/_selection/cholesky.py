"""The distances of one objective term for a growing panel, updated by Cholesky steps."""

import numpy as np
from scipy.linalg import solve_triangular

from .terms import ObjectiveTerm


class IncrementalCholesky:
    """Holds ``vᵀ C⁻¹ v`` for each vector of a non-empty term, and each candidate's residual given the panel."""

    def __init__(self, term: ObjectiveTerm, ridge: float, panel_size: int, *, use_base: bool = True) -> None:
        self.term, self.ridge = term, np.float32(ridge)
        # Vectors with the same covariance share its factor.
        self.clusters, factor_index = np.unique(term.clusters, axis=0, return_inverse=True)
        self.factor_index = factor_index.ravel()
        self.residuals = term.vectors.astype(np.float32)
        self.variance = term.average_covariances("diagonal", self.clusters) + self.ridge
        self.base_rank = term.base_vectors.shape[1] if use_base else 0
        max_rank = self.base_rank + min(panel_size, term.config.max_cholesky_rank)
        self.factors = np.zeros((len(self.clusters), max_rank, term.vectors.shape[1]), np.float32)
        self.row_count = len(next(iter(term.covariances.values())).rows)
        self.distances = np.zeros(len(term))
        self.candidates: list[int] = []
        self.factored_slots: list[int] = []  # the slots that later genes are conditioned on
        self.pivots: list[np.ndarray] = []  # per slot and factor
        self.increments: list[np.ndarray] = []  # per slot and vector: its square is added to the distance
        if self.base_rank:
            self._condition_on_base()

    def _condition_on_base(self) -> None:
        for index, pair in enumerate(self.clusters[:, None]):
            base, cross = (self.term.average_covariances(part, pair)[0] for part in ("base", "base_cross"))
            lower = np.linalg.cholesky(base + self.ridge * np.eye(self.base_rank))
            whitening, rows = np.linalg.inv(lower).astype(np.float32), self.factor_index == index
            self.factors[index, : self.base_rank] = factors = whitening @ cross
            increments = self.term.base_vectors[rows] @ whitening.T
            self.residuals[rows] -= increments @ factors
            self.variance[index] = np.maximum(self.variance[index] - np.square(factors).sum(axis=0), self.ridge)
            self.distances[rows] = np.square(increments).sum(axis=1)

    def compute_gains(self) -> np.ndarray:
        """Return the utility that each candidate would add."""
        added = np.pad(self.residuals**2 / self.variance[self.factor_index], ((0, 0), (0, 1)))
        utility = self.term.compute_utility(self.distances[:, None] + added)
        return utility[:-1] - utility[-1]

    def add_candidate(self, candidate: int, *, condition: bool = True) -> None:
        """Add `candidate` to the panel and, up to the maximum rank, `condition` the others on it."""
        pivot, rank = np.sqrt(self.variance[:, candidate]), self.base_rank + len(self.factored_slots)
        increment = self.residuals[:, candidate] / pivot[self.factor_index]
        if condition and rank < self.factors.shape[1] and candidate < self.row_count:
            row = self.term.average_covariances("rows", self.clusters, candidate)
            explained = (self.factors[:, None, :rank, candidate] @ self.factors[:, :rank])[:, 0]
            self.factors[:, rank] = factor = (row - explained) / pivot[:, None]
            self.residuals -= increment[:, None] * factor[self.factor_index]
            self.variance = np.maximum(self.variance - factor**2, self.ridge)
            self.factored_slots.append(len(self.candidates))
        self.distances += increment**2
        self.candidates.append(candidate)
        self.pivots.append(pivot)
        self.increments.append(increment)

    def score_prefixes(self, vector: int, values: np.ndarray) -> np.ndarray:
        """Score cells by the best linear readout of `vector` on each prefix of the panel. It requires no base."""
        index, slots = self.factor_index[vector], self.factored_slots
        pivots = np.array([pivot[index] for pivot in self.pivots])
        increments = np.array([increment[vector] for increment in self.increments])
        is_later = np.arange(len(self.candidates)) > np.array(slots, int)[:, None]
        factors = is_later * self.factors[index, : len(slots)][:, self.candidates]
        lower = factors[:, slots].T + np.diag(pivots[slots])
        whitened = solve_triangular(lower, values[:, slots].T, lower=True, check_finite=False).T
        residuals = values - whitened @ factors
        residuals *= increments / pivots
        return np.cumsum(residuals, axis=1, out=residuals)
