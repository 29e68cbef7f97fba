"""Depth matching, the embedding and the states."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numerical import CONFIG, build_design, seeded, seeds
from scipy import stats

from cfs_sc._preprocessing.depth import compute_retention_rates, downsample_counts, match_quantiles
from cfs_sc._preprocessing.embedding import embed_cells
from cfs_sc._preprocessing.states import assign_labeled_states, cluster_states


@pytest.mark.parametrize(("count", "rate"), [(1, 0.3), (7, 0.9), (1000, 0.5)])
def test_downsampling_is_binomial(count, rate):
    counts, signal = sp.csr_array(np.full((200, 101), count, np.float32)), np.arange(101) > 0
    kept = downsample_counts(counts, np.full(200, rate), signal, np.random.default_rng(0)).toarray()
    assert [kept[:, 1:].mean(), kept[:, 1:].var()] == pytest.approx(stats.binom.stats(count, rate), rel=0.05)
    np.testing.assert_allclose(kept[:, 0], count * rate)


@seeded
@given(seeds)
def test_matching_only_lowers_values_and_leaves_one_distribution(seed):
    values, is_target = np.random.default_rng(seed).lognormal(size=60), np.arange(60) < 30
    result = match_quantiles(values, is_target)
    assert (result <= values).all()
    np.testing.assert_allclose(np.sort(result[:30]), np.sort(result[30:]))


def test_a_type_that_holds_more_rna_keeps_it_and_a_poor_lane_is_matched_by_cells_of_any_size():
    rng, is_target = np.random.default_rng(0), np.arange(4000) < 2000
    large = (rng.random(4000) < np.where(is_target, 0.7, 0.1)).astype(int)
    depth = rng.lognormal(7, 0.3, 4000) * 5**large
    assert compute_retention_rates(depth, build_design(is_target), large, rng, CONFIG).min() > 0.8
    depth[:600] /= 5
    rates = compute_retention_rates(depth, build_design(is_target), large, rng, CONFIG)
    assert stats.ks_2samp(*np.split((depth * rates / 5**large), 2)).statistic < 0.06
    assert abs(stats.spearmanr(rates[2000:], (depth / 5**large)[2000:]).statistic) < 0.3


def test_components_span_the_leading_principal_axes():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(300, 3)) * [9, 6, 3]
    values = (latent @ rng.normal(size=(3, 80)) + rng.normal(size=(300, 80))).astype(np.float32)
    left, singular, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    result = embed_cells(sp.csr_array(values), None, np.ones(80, bool), 150, rng, CONFIG)
    np.testing.assert_allclose(np.abs(result[:, :3]), np.abs(left * singular)[:, :3], atol=0.05)


def test_clustered_states_follow_types_and_not_donors():
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(6), 300)
    cell_type = rng.integers(3, size=1800)
    points = 8 * np.eye(3, 10)[cell_type] + rng.normal(size=(6, 10))[donor] + rng.normal(size=(1800, 10))
    states = cluster_states(points, build_design(donor >= 3, donor), rng, CONFIG)
    main = np.array(
        [np.bincount(cell_type[states.shared == state]).argmax() for state in range(states.shared.max() + 1)]
    )
    assert (main[states.shared] == cell_type).mean() > 0.98
    assert np.median([len(set(donor[states.shared == state])) for state in range(len(main))]) == 6


def test_unlabeled_tiny_and_novel_types_join_the_nearest_shared_type():
    cell_type = np.repeat([0, 1, 0, 1, -1, 2, 3], [50, 50, 50, 50, 10, 3, 30])
    near = np.repeat([0, 1, 0, 1, 1, 0, 1], [50, 50, 50, 50, 10, 3, 30])
    states = assign_labeled_states(np.eye(2)[near], build_design(np.arange(243) >= 100), cell_type, CONFIG)
    np.testing.assert_array_equal(states.shared, near)
    np.testing.assert_array_equal(states.novel, np.where(cell_type == 3, 3, -1))
