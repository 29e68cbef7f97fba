"""The objective's terms against direct solutions."""

import numpy as np
import pytest
from hypothesis import given
from numerical import CONFIG, seeded, seeds
from scipy import stats

from cfs_sc._selection.cholesky import IncrementalCholesky
from cfs_sc._selection.covariance import estimate_covariances
from cfs_sc._selection.terms import ProgramTerm, SeparationTerm


@seeded
@given(seeds)
def test_distances_and_readouts_are_those_of_solving_each_prefix(seed):
    rng = np.random.default_rng(seed)
    x = (rng.normal(size=(60, 12)) @ rng.normal(size=(12, 12))).astype(np.float32)
    vector, order, gram = rng.normal(size=12), [5, 2, 9, 0], x.T @ x / 60 + 0.5 * np.eye(12)
    covariances = estimate_covariances(x, np.ones(60), np.zeros(60, int), 1, CONFIG)
    term = ProgramTerm(vector[None], np.zeros((1, 0)), np.zeros((1, 2), int), covariances, np.ones(1), CONFIG)
    factorization = IncrementalCholesky(term, 0.5, 4)
    for size, gene in enumerate(order, 1):
        predicted = factorization.distances[0] + factorization.compute_gains()[gene]
        factorization.add_candidate(gene)
        coefficients = np.linalg.solve(gram[np.ix_(order[:size], order[:size])], vector[order[:size]])
        assert [predicted, factorization.distances[0]] == pytest.approx(
            [vector[order[:size]] @ coefficients] * 2, rel=1e-3
        )
        np.testing.assert_allclose(
            factorization.score_prefixes(0, x[:, order[:size]])[:, -1], x[:, order[:size]] @ coefficients, atol=1e-3
        )


def test_two_clusters_are_recalled_as_two_gaussians_would_be():
    pair = SeparationTerm(np.zeros((1, 3)), np.zeros((1, 0)), np.array([[4, 7]]), {}, np.full(2, 0.5), CONFIG)
    distance = np.array([0, 2, 20])
    np.testing.assert_allclose(
        pair.compute_utility(distance[None] ** 2), stats.norm.cdf(distance / 2) + np.log1p(distance) / 20
    )
