"""The statistics against slow, obvious versions of themselves."""

import numpy as np
import pytest
import scipy.sparse as sp
from numerical import CONFIG, build_design
from scipy import stats

from cfs_sc._preprocessing.preprocess import preprocess_cells
from cfs_sc._stats.comparison import compare_groups, compute_pvalues
from cfs_sc._stats.multiple_testing import find_discoveries
from cfs_sc._stats.permutation import equalize_sample_sizes, permute_labels
from cfs_sc._stats.programs import find_programs
from cfs_sc._stats.pseudobulk import Pseudobulk


@pytest.mark.parametrize("paired", [False, True])
def test_without_moderation_the_comparison_is_a_t_test_on_donors(paired):
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(10), 200)
    values = rng.normal(size=(10, 30))[sample] * 3 + rng.normal(size=(2000, 30))
    result = compare_groups(
        Pseudobulk.with_squares(values, build_design(sample >= 5, sample % 5 if paired else sample)),
        0,
        CONFIG,
        moderate=False,
    )
    means = values.reshape(10, 200, 30).mean(axis=1)
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(means[5:], means[:5])
    np.testing.assert_allclose(result.z, expected.statistic)
    assert result.df == expected.df[0]


def test_a_batch_is_no_difference_and_splitting_donors_over_batches_is_no_evidence():
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(8), 400)
    batch = (rng.random(3200) < np.where(donor < 4, 0.2, 0.8)) + 2 * rng.integers(3, size=3200)
    values = rng.normal(size=(8, 500))[donor] + 5 * rng.normal(size=(6, 500))[batch] + rng.normal(size=(3200, 500))
    result = compare_groups(Pseudobulk.with_squares(values, build_design(donor >= 4, donor, batch)), 0, CONFIG)
    assert result.df == 6
    assert 0.01 < (compute_pvalues(result.z, result.df, CONFIG) < 0.05).mean() < 0.08


def test_a_constant_column_is_no_difference():
    donor = np.repeat(np.arange(6), 30)
    assert compare_groups(
        Pseudobulk.with_squares(np.zeros((180, 1)), build_design(donor >= 3, donor)), 0, CONFIG
    ).z.tolist() == [0]


def test_a_single_control_is_taken_to_vary_as_the_patients_do():
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(7), 100)
    values = rng.normal(size=(7, 1000))[donor] + rng.normal(size=(700, 1000))
    assert compare_groups(
        Pseudobulk.with_squares(values, build_design(donor > 0, donor)), 0, CONFIG
    ).z.std() == pytest.approx(1, abs=0.15)


def test_discoveries_are_strict_where_effects_are_rare_and_lenient_where_they_are_common():
    null_pvalues = np.random.default_rng(0).random((200, 1000))
    assert np.mean([find_discoveries(1000 * row, CONFIG).any() for row in null_pvalues]) < 0.1
    few = np.array([find_discoveries(1000 * np.r_[[1e-9] * 5, row[5:]], CONFIG) for row in null_pvalues])
    assert few[:, :5].all()
    assert few[:, 5:].sum(axis=1).mean() < 0.6
    common = np.r_[np.linspace(0.01, 0.03, 200), null_pvalues[0, 200:]]
    assert (stats.false_discovery_control(common) > CONFIG.fdr).all()
    assert find_discoveries(1000 * common, CONFIG)[:200].all()


@pytest.mark.parametrize(("n_affected", "strong"), [(6, True), (1, False), (0, False)])
def test_a_program_is_strong_only_if_it_recurs(n_affected, strong):
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(12), 100)
    values = rng.normal(size=(1200, 20))
    values[:, :5] += 3 * rng.normal(size=(1200, 1)) * (donor >= 12 - n_affected)[:, None]
    design = build_design(donor >= 6, donor)
    data = preprocess_cells(
        sp.csr_array(values, dtype=np.float32),
        design,
        np.ones(20, bool),
        np.zeros(20, bool),
        rng,
        CONFIG,
        is_counts=False,
    )
    assert (find_programs(data, design).strength.max(initial=0) > 0.5) == strong


def test_donors_are_cut_to_the_same_sizes_in_both_groups():
    donor = np.repeat(np.arange(6), [200, 200, 30, 40, 60, 10])
    design = equalize_sample_sizes(build_design(donor < 3, donor), np.random.default_rng(0))
    assert np.bincount(design.donor).tolist() == [40, 60, 10, 40, 60, 10]


def test_few_donors_are_permuted_in_every_way_once():
    labels = np.arange(7) < 3
    permutations = permute_labels(labels, np.zeros(7, int), np.random.default_rng(0), 200)
    assert len(permutations) == len(np.unique(permutations, axis=0)) == 35
    assert (permutations[0] == labels).all()
    assert (permutations.sum(axis=1) == 3).all()
