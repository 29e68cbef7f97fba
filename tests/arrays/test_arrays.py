"""Array utilities against dense arithmetic."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from numerical import seeded, seeds

from cfs_sc._arrays.moments import compute_moments
from cfs_sc._arrays.ranking import interleave_rankings, rank_genes
from cfs_sc._arrays.sparse import take_columns


@seeded
@given(seeds)
def test_sparse_kernels_agree_with_dense_arithmetic(seed):
    rng = np.random.default_rng(seed)
    dense = rng.poisson(0.7, (40, 9)).astype(np.float32)
    rows, genes, weights = rng.permutation(40)[:30], rng.permutation(9)[:4], rng.random(30)
    np.testing.assert_array_equal(take_columns(sp.csr_array(dense), genes, rows).toarray(), dense[rows][:, genes])
    for values in (dense, sp.csr_array(dense)):
        result = compute_moments(values, np.arange(30) % 2, weights, rows)
        np.testing.assert_allclose(result.mean[1], np.average(dense[rows[1::2]], 0, weights[1::2]))
        covariance = np.cov(dense[rows[1::2]].T, aweights=weights[1::2], ddof=0)
        np.testing.assert_allclose(result.variance[1], np.diag(covariance), atol=1e-9)


def test_rankings_break_ties_by_position_and_merge_round_robin():
    assert rank_genes(np.array([1, 3, np.nan, 3, 3, 9]), np.arange(6) < 5, 2).tolist() == [1, 3]
    assert interleave_rankings([np.array([4, 1, 2]), np.array([1, 7])], 3).tolist() == [4, 1, 7]
